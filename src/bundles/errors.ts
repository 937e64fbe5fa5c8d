import { ApiError, ExplainedError } from '../kube/errors.ts';

/**
 * `InvalidBundle` and `EmptyBundle` last until the bundle changes. The others can also be fixed on the cluster, and
 * nothing tells us when they are, so try again later.
 */
export type BundleProblem =
  'InvalidBundle' | 'EmptyBundle' | 'UnknownKind' | 'Conflict' | 'Refused' | 'ChartUnavailable';

/** A bundle cannot go on a cluster as it is. The message names objects and fields, and never quotes a value. */
export class BundleError extends ExplainedError {
  readonly reason: BundleProblem;

  constructor(reason: BundleProblem, message: string) {
    super(message);
    this.reason = reason;
  }
}

/** The webhook that refused a request, or could not be reached. */
export function webhookIn({ message }: ApiError): string | undefined {
  return /^(?:admission webhook|Internal error occurred: failed calling webhook) "([\w.-]+)"/.exec(message)?.[1];
}

export function lacksNamespace({ status, message }: ApiError): boolean {
  return status === 404 && message.startsWith('namespaces "');
}

/**
 * The API server's messages quote what it was sent, so none is passed on. A refusal becomes a `BundleError`, and a
 * passing failure stays an `ApiError`. `action` follows "cannot".
 */
export function withoutValues(error: unknown, action: string): unknown {
  if (!(error instanceof ApiError) || error.status === 401) return error;
  const cause = causeOf(error);
  if (cause) return new BundleError('Refused', `cannot ${action}: ${cause}`);
  const { status, reason } = error;
  return new ApiError(status, `cannot ${action}: the API server answered ${status} ${reason}`.trim(), reason);
}

function causeOf(error: ApiError): string | undefined {
  const { status, message, fields } = error;
  const webhook = webhookIn(error);
  if (webhook)
    return `admission webhook ${webhook} ${message.startsWith('admission') ? 'denied it' : 'does not answer'}`;
  if (lacksNamespace(error)) return 'its namespace does not exist; create it, or add it to the bundle';
  if (message.startsWith('failed to create typed patch object')) return misfitIn(message);
  if (message.includes('illegal base64 data'))
    return 'a value that must be base64 is not; use stringData for plain text';
  if (status === 403) return whyForbidden(message);
  if (status === 413) return 'it is too large';
  if (status !== 400 && status !== 422) return undefined;
  if (fields.length === 0) return 'the API server finds it invalid; "kubectl apply --dry-run=server" shows why';
  const named = [...new Set(fields)].slice(0, 10).join(', ');
  return /is immutable|cannot change roleRef|updates to statefulset spec/.test(message)
    ? `${named} cannot be changed; rename the object, or delete it so that it is made anew`
    : `the API server finds ${named} invalid`;
}

/** Reads `…: .spec.ports[port=80].nme: field not declared in schema`. What is in brackets is a value. */
function misfitIn(message: string): string {
  const [, path, problem] =
    /\): (?:errors:\s+)?(\.[^:\n]{1,300}): (field not declared in schema|expected [a-z]+|duplicate entries)/.exec(
      message,
    ) ?? [];
  return path
    ? `${path.slice(1).replace(/\[(?:"(?:\\.|[^"\\])*"|[^\]"])*\]|\[.*/g, '[…]')}: ${problem}`
    : 'it does not fit the schema of its kind';
}

function whyForbidden(message: string): string {
  if (/ cannot \w+ resource "|attempting to grant RBAC permissions/.test(message))
    return "knockon's credentials for this cluster lack the permission";
  if (message.includes('because it is being terminated')) return 'its namespace is being deleted';
  return 'a quota or an admission policy forbids it';
}

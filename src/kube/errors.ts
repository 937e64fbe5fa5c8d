/** A failure whose message says all that the user needs. It is shown as one line, with no stack trace. */
export class ExplainedError extends Error {}

/** The server answered, with a refusal. */
export class ApiError extends ExplainedError {
  readonly status: number;
  /** Kubernetes' one-word reason, such as `AlreadyExists`. */
  readonly reason: string;
  /** The fields that the server blames. Unlike the message, these never quote a value. */
  readonly fields: readonly string[];

  constructor(status: number, message: string, reason = '', fields: readonly string[] = []) {
    super(message);
    this.status = status;
    this.reason = reason;
    this.fields = fields;
  }
}

/** No answer came. A write may have been made all the same. */
export class ConnectionError extends ExplainedError {}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

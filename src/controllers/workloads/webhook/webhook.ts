// Serves the mutating webhook on pod creation, on every replica. Whatever goes wrong, the pod is admitted.
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import type { Pod } from 'kubernetes-types/core/v1.js';
import type { Counter } from 'prom-client';
import * as z from 'zod';
import { EventRecorder } from '../../../engine/events.ts';
import { aborted, MINUTE, SECOND } from '../../../kube/clock.ts';
import { parseDuration } from '../../../kube/durations.ts';
import { ExplainedError, messageOf } from '../../../kube/errors.ts';
import { parseJson } from '../../../kube/json.ts';
import { controllerOf, isObjectName } from '../../../kube/objects.ts';
import { groupOf } from '../../../kube/resources.ts';
import { REPORTER } from '../../../names.ts';
import type { Runtime } from '../../controller.ts';
import type { Scope } from '../managed.ts';
import { Admission } from './admit.ts';
import { keepCertificate } from './certificate.ts';
import { REVISION_LABEL } from './find-revision.ts';
import { patchForCopies } from './pod-patch.ts';

/** The API server takes no larger object. */
const LARGEST_REQUEST = 4 * 1024 * 1024;
/** What the chart gives the webhook, and the most that Kubernetes allows. */
const [USUAL_TIMEOUT, LONGEST_TIMEOUT] = [3 * SECOND, 30 * SECOND];
const TIME_TO_ANSWER = SECOND / 2;

const name = z.string().refine(isObjectName);
const reviewSchema = z.object({
  request: z.object({
    uid: z.string(),
    namespace: name,
    dryRun: z.boolean().default(false),
    object: z.object({
      metadata: z.object({
        labels: z.record(z.string(), z.string()).optional(),
        annotations: z.record(z.string(), z.string()).optional(),
        ownerReferences: z
          .array(
            z.object({
              apiVersion: z.string(),
              kind: z.string(),
              name: z.string(),
              uid: z.string(),
              controller: z.boolean().optional(),
            }),
          )
          .optional(),
      }),
      spec: z.custom<Pod['spec']>(),
    }),
  }),
});

type Review = z.infer<typeof reviewSchema>['request'];

/** Resolves once it listens. It goes on until `ended` aborts, so also while the last reconciles finish. */
export async function serveWebhook(
  runtime: Runtime,
  scope: Scope,
  notPinned: Counter,
  ended: AbortSignal,
): Promise<void> {
  const { manager, settings, clock, log, cache } = runtime;
  // A standby makes copies too. That is safe, since each is created once under a fixed name.
  const client = manager.client.with({ beforeWrite: undefined });
  const events = new EventRecorder({ client, clock, log, reporter: REPORTER, instance: 'webhook' });
  const admission = new Admission({
    ...scope,
    client,
    clock,
    view: cache,
    notPinned({ namespace, workload, message }) {
      notPinned.inc();
      if (workload)
        events.warning({ resource: workload.kind.resource, metadata: workload.metadata }, 'NotPinned', message);
      else log.warn({ namespace }, message);
    },
  });
  const patchFor = async ({ namespace, dryRun, object }: Review, timeout: number): Promise<object[]> => {
    const owner = controllerOf(object.metadata);
    if (
      !owner ||
      !isObjectName(owner.name) ||
      groupOf(owner.apiVersion) !== 'apps' ||
      settings.namespaces?.includes(namespace) === false
    )
      return [];
    const pod = { namespace, owner, revisionLabel: object.metadata.labels?.[REVISION_LABEL] };
    const { template, copies } = await admission.pin(pod, dryRun, timeout);
    return copies.size > 0 ? patchForCopies(object, template, copies) : [];
  };
  const answer = async (request: IncomingMessage): Promise<object> => {
    const review = reviewSchema.parse(parseJson(await bodyOf(request))).request;
    const patch = await patchFor(review, timeoutOf(request) - TIME_TO_ANSWER);
    const mutation = patch.length
      ? { patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') }
      : {};
    return {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      response: { uid: review.uid, allowed: true, ...mutation },
    };
  };

  const server = createServer({ requestTimeout: 10 * SECOND, keepAliveTimeout: 5 * MINUTE }, (request, response) => {
    answer(request).then(
      (reply) => response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(reply)),
      () => response.writeHead(400).end('this is not an AdmissionReview of a pod\n'),
    );
  });
  await keepCertificate({ client, clock, log, namespace: settings.operatorNamespace }, ended, (pair) =>
    server.setSecureContext(pair),
  );
  await once(server.listen(settings.workloads.webhookAddress), 'listening').catch((error: unknown) => {
    throw new ExplainedError(`cannot serve the webhook: ${messageOf(error)}; choose another --webhook-listen`);
  });
  void aborted(ended).then(() => server.close().closeAllConnections());
}

async function bodyOf(request: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    if ((size += chunk.length) > LARGEST_REQUEST) throw new Error('the request is too large');
  }
  return Buffer.concat(chunks).toString();
}

/** The API server says in the query how long it will wait, which is the webhook's `timeoutSeconds`. */
function timeoutOf({ url = '' }: IncomingMessage): number {
  const timeout = new URLSearchParams(url.split('?')[1]).get('timeout') ?? '';
  return Math.min(parseDuration(timeout) ?? USUAL_TIMEOUT, LONGEST_TIMEOUT);
}

import { ExplainedError } from '../../kube/errors.ts';

/** Whether each passes by itself, or waits for a person. */
const STATES = {
  Paused: 'reconciling',
  ControlServerUnavailable: 'reconciling',
  ControlServerRefused: 'stalled',
  CredentialsRejected: 'stalled',
  CredentialsInvalid: 'stalled',
  ProxyGroupInvalid: 'stalled',
  ProxyClassMissing: 'stalled',
  ProxyClassInvalid: 'stalled',
  NameTaken: 'stalled',
  RequestRefused: 'stalled',
} as const;

/** What keeps a group from being as its spec says. The message is for users, and the same on every try. */
export class Obstacle extends ExplainedError {
  readonly reason: keyof typeof STATES;
  /** How long the control server asked us to wait. */
  readonly retryAfter: number | undefined;

  constructor(reason: Obstacle['reason'], message: string, retryAfter?: number) {
    super(message);
    this.reason = reason;
    this.retryAfter = retryAfter;
  }

  get state(): 'reconciling' | 'stalled' {
    return STATES[this.reason];
  }
}

import { nameFromKey } from '../../kube/objects.ts';
import { Refusal } from './proxy.ts';

export interface Change {
  /** Words that follow "would". */
  description: string;
  /** The Secret that it delivers or withdraws, as `namespace/name`, if there is just one. */
  secret?: string;
  /** A pause in any of these holds it. */
  namespaces: readonly string[];
  /** It only gives the proxy what it lacks, as after a restart, so no pause holds it. */
  refills: boolean;
}

export function changeOf(secret: string, description: string, { refills = false } = {}): Change {
  return { description, secret, refills, namespaces: [nameFromKey(secret).namespace ?? ''] };
}

export interface Refused {
  secret: string | undefined;
  message: string;
}

export interface Gate {
  /** Says why the change must wait, if it must. It may throw to end the sync. */
  before(change: Change): string | undefined;
  after(change: Change): void;
}

/** The changes of one sync: each passes the gate, and one that is held or refused stops no other. */
export class Changes {
  readonly made: Change[] = [];
  readonly refused: Refused[] = [];
  /** Why a change was held back, if one was. */
  heldBy: string | undefined;
  /** Whether any change passed the gate. */
  begun = false;
  readonly #gate: Gate;

  constructor(gate: Gate) {
    this.#gate = gate;
  }

  /** Gives whether the change was made. */
  async attempt(change: Change, make: () => Promise<unknown>): Promise<boolean> {
    const hold = this.#gate.before(change);
    if (hold) {
      this.heldBy ??= hold;
      return false;
    }
    this.begun = true;
    try {
      await make();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.refuse(change.secret, `could not ${change.description}: ${error.message}`);
      return false;
    }
    this.made.push(change);
    this.#gate.after(change);
    return true;
  }

  refuse(secret: string | undefined, message: string): void {
    this.refused.push({ secret, message });
  }
}

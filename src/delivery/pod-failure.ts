import type { ContainerStatus, PodStatus } from 'kubernetes-types/core/v1.js';

/** A container that has exited or cannot start. It holds nothing that the container wrote, which may be secret. */
export interface PodFailure {
  container: string;
  reason: string;
  /** Absent for one that cannot start. */
  exitCode: number | undefined;
  /** How often it has exited. */
  exits: number;
  /** When the run that ended last had begun, and when it ended. */
  startedAt: number;
  at: number;
  /** When it started the run in which it is now ready. Absent while it is still failing. */
  recoveredAt: number | undefined;
}

const CANNOT_START = [
  'CreateContainerConfigError',
  'CreateContainerError',
  'RunContainerError',
  'InvalidImageName',
  'ErrImageNeverPull',
  'ImagePullBackOff',
];

export function failuresOf(status: PodStatus | undefined, createdAt: number): PodFailure[] {
  // An init container that has succeeded is done with, however many tries that took.
  const unfinished = status?.initContainerStatuses?.filter(({ state }) => state?.terminated?.exitCode !== 0) ?? [];
  return [...unfinished, ...(status?.containerStatuses ?? [])].flatMap(
    (container) => failureOfContainer(container, createdAt) ?? [],
  );
}

/** The failure that matters most: one that goes on, or else the latest. */
export function failureOf(status: PodStatus | undefined, createdAt: number): PodFailure | undefined {
  const failures = failuresOf(status, createdAt);
  return failures.find(({ recoveredAt }) => recoveredAt === undefined) ?? failures.sort((a, b) => b.at - a.at)[0];
}

/** A crash loop passes through several states. All give the same reason, so that a message about it stays the same. */
function failureOfContainer(status: ContainerStatus, createdAt: number): PodFailure | undefined {
  const { name: container, state, lastState, ready, restartCount } = status;
  const exit = state?.terminated ?? lastState?.terminated;
  if (exit) {
    // These are by the node's clock, which may be behind, and a container that could not start is dated 1970.
    const timeOf = (text = ''): number => Math.max(createdAt, Date.parse(text) || 0);
    const at = timeOf(exit.finishedAt);
    return {
      container,
      reason: exit.reason ?? 'Error',
      exitCode: exit.exitCode,
      exits: restartCount + Number(!state?.running),
      startedAt: timeOf(exit.startedAt),
      at,
      recoveredAt: ready ? Date.parse(state?.running?.startedAt ?? '') || at : undefined,
    };
  }
  const reason = state?.waiting?.reason?.replace('ErrImagePull', 'ImagePullBackOff') ?? '';
  if (!CANNOT_START.includes(reason)) return undefined;
  const times = { startedAt: createdAt, at: createdAt, recoveredAt: undefined };
  return { container, reason, exitCode: undefined, exits: 0, ...times };
}

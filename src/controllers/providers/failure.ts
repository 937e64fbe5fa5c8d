import { isNotReady, Stalled } from '../../engine/not-ready.ts';
import { ExplainedError } from '../../kube/errors.ts';

/** Each reason, and the condition that it turns False. Where upstream has a reason, it is spelled as there. */
export const CONDITION_OF: Readonly<Record<string, string>> = {
  NamespaceNotAllowed: 'PreflightCheckPassed',
  InvalidSpec: 'PreflightCheckPassed',
  IncorrectVersionFormat: 'PreflightCheckPassed',
  UnsupportedProviderDowngradeReason: 'PreflightCheckPassed',
  IncorrectCoreProviderNameReason: 'PreflightCheckPassed',
  FetchConfigValidationError: 'PreflightCheckPassed',
  InvalidGithubTokenError: 'PreflightCheckPassed',
  MoreThanOneExists: 'PreflightCheckPassed',
  WaitingForCoreProviderReady: 'PreflightCheckPassed',
  SourceMissing: 'ProviderInstalled',
  ComponentsFetchError: 'ProviderInstalled',
  CAPIVersionIncompatibility: 'ProviderInstalled',
  ComponentsCustomizationError: 'ProviderInstalled',
  ComponentsPatchError: 'ProviderInstalled',
  EmptyBundle: 'ProviderInstalled',
  IncompleteRelease: 'ProviderInstalled',
  CertManagerMissing: 'ProviderInstalled',
  Conflict: 'ProviderInstalled',
  InstallFailed: 'ProviderInstalled',
  Paused: 'ProviderInstalled',
  OldComponentsDeletionError: 'ProviderInstalled',
  CoreProviderInUse: 'ProviderInstalled',
  StoppingOldVersion: 'ProviderUpgraded',
  ComponentsUpgradeError: 'ProviderUpgraded',
};

/** Turns an explained error into a failure of the thing that `subject` names. Any other is a bug, and stays as it is. */
export function blame(error: unknown, reason: string, subject: string): unknown {
  return error instanceof ExplainedError && !isNotReady(error)
    ? new Stalled(reason, `${subject}: ${error.message}`)
    : error;
}

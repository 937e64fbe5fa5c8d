import type { Subject } from '../../engine/events.ts';

/** Something that keeps a certificate from a proxy. It is told to `subject`, and listed in the target's status. */
export interface CertificateProblem {
  subject: Subject;
  reason:
    | 'SecretMissing'
    | 'InvalidCertificate'
    | 'InvalidCertificateRef'
    | 'UnsupportedCertificateRef'
    | 'ListenerSetNotAllowed'
    | 'RefNotPermitted'
    | 'InvalidHost'
    | 'HostNotAllowed'
    | 'HostConflict'
    | 'HostNotInCertificate'
    | 'UnknownClass'
    | 'TooManyHosts'
    | 'InvalidCA'
    | 'RefusedByProxy';
  message: string;
}

/** For each Secret that is served, whom to tell if a proxy refuses it. */
export type Interested = Map<string, Set<Subject>>;

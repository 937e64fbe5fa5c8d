// Private keys and tokens cross a network in clear only where the target's administrator has accepted that.
import { isIPv4 } from 'node:net';
import { Stalled } from '../../engine/not-ready.ts';
import type { TargetSpec, TargetStatus } from './schema.ts';

/** A target that was served before TLS was required has a status without this field. */
export function inheritsPlaintext(status: TargetStatus | undefined): boolean {
  return status?.plaintextInherited ?? status?.certificates !== undefined;
}

export function isPlaintextAllowed({ allowPlaintext }: TargetSpec, inherited: boolean): boolean {
  return allowPlaintext ?? inherited;
}

/** An address with no scheme has HTTPS, unless plain text is permitted to it and the target names no CA. */
export function kongOrigin(address: string, spec: TargetSpec, plaintextAllowed: boolean): string {
  if (address.includes('://')) return address;
  const isPlain = !spec.kong?.caSecret && (plaintextAllowed || isLoopback(address));
  return `${isPlain ? 'http' : 'https'}://${address}`;
}

/** Whether the target, with or without leave to, would send in clear beyond loopback. */
export function sendsInClear(spec: TargetSpec, plaintextAllowed: boolean): boolean {
  const { haproxy, addresses = [`${spec.service?.name}.${spec.service?.namespace}.svc`] } = spec;
  return addresses
    .filter((address) => !isLoopback(address))
    .some((address) =>
      haproxy ? !haproxy.tlsSecret : kongOrigin(address, spec, plaintextAllowed).startsWith('http:'),
    );
}

export function refusePlaintext(spec: TargetSpec, plaintextAllowed: boolean): Stalled | undefined {
  if (plaintextAllowed || !sendsInClear(spec, false)) return undefined;
  return new Stalled('PlaintextNotAllowed', `private keys would cross the network in clear; ${fixFor(spec)}`);
}

/** Defined for a target that sends in clear only because it did before the upgrade. */
export function inheritedPlaintextWarning(spec: TargetSpec, inherited: boolean): string | undefined {
  if (!inherited || spec.allowPlaintext !== undefined || !sendsInClear(spec, true)) return undefined;
  return `private keys cross the network in clear, which a target from an earlier release may go on doing; ${fixFor(spec)}`;
}

function fixFor({ haproxy }: TargetSpec): string {
  const tls = haproxy ? 'set spec.haproxy.tlsSecret' : 'use HTTPS, with spec.kong.caSecret and no http:// address';
  return `${tls}, or accept the risk with spec.allowPlaintext: true`;
}

/** By its spelling alone, since what a name resolves to can change. */
function isLoopback(address: string): boolean {
  const host = new URL(`tcp://${address.replace(/^https?:\/\//, '')}`).hostname.toLowerCase();
  return host === 'localhost' || host === '[::1]' || (isIPv4(host) && host.startsWith('127.'));
}

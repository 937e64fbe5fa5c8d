export const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;
export const LOG_FORMATS = ['text', 'json'] as const;

export interface LogOptions {
  logLevel: (typeof LOG_LEVELS)[number];
  logFormat: (typeof LOG_FORMATS)[number];
}

export type LogFields = Record<string, string | number | boolean | undefined | readonly string[]>;

/** Fields are flat on purpose: a whole object, which might be a Secret, does not type-check. */
export interface Logger {
  debug(fields: LogFields, message: string): void;
  info(fields: LogFields, message: string): void;
  warn(fields: LogFields, message: string): void;
  error(fields: LogFields, message: string): void;
}

export function withFields(log: Logger, shared: LogFields): Logger {
  return {
    debug: (fields, message) => log.debug({ ...shared, ...fields }, message),
    info: (fields, message) => log.info({ ...shared, ...fields }, message),
    warn: (fields, message) => log.warn({ ...shared, ...fields }, message),
    error: (fields, message) => log.error({ ...shared, ...fields }, message),
  };
}

/** An error's message, followed by those of its causes. `fetch`, for one, says no more than "fetch failed" itself. */
export function messageWithCauses(error: unknown, depth = 5): string {
  if (!(error instanceof Error)) return String(error);
  const causes: unknown[] = error instanceof AggregateError ? error.errors.slice(0, 3) : [error.cause];
  const below =
    depth > 0 ? causes.filter((cause) => cause !== undefined).map((cause) => messageWithCauses(cause, depth - 1)) : [];
  return [error.message, below.join('; ')].filter(Boolean).join(': ');
}

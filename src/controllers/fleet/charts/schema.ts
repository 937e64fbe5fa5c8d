import * as z from 'zod';
import { embedded, withRules } from '../../schema-parts.ts';

const text = (description: string, longest = 253): z.ZodOptional<z.ZodString> =>
  z.string().min(1).max(longest).optional().describe(description);

const valuesSourceSchema = withRules(
  z
    .object({
      secret: text('A Secret in knockon\'s namespace, with the label knockon.dev/export: "true".'),
      configMap: text("A ConfigMap in knockon's namespace."),
      key: text('The key that holds the values. Default: every key, sorted.'),
    })
    .describe('Values in YAML.'),
  { rule: 'has(self.secret) != has(self.configMap)', message: 'set one of secret and configMap' },
);

export const chartSchema = withRules(
  z
    .object({
      repository: text('oci://HOST/PATH, or the https:// address of a chart repository.', 2000),
      chart: text("The chart's name."),
      version: text('An exact version, such as 1.2.3.'),
      digest: text('sha256:…, of the OCI manifest or of the package in a chart repository.'),
      plainHttp: z.boolean().optional().describe('Allows a repository without TLS.'),
      pullSecret: text("A Secret in knockon's namespace, with .dockerconfigjson, or username and password."),
      configMap: text(
        "In place of a repository: a ConfigMap in knockon's namespace whose one key is the packaged chart.",
      ),
      releaseName: text("Helm's .Release.Name. Default: the registration's name.", 53),
      values: embedded<Record<string, unknown>>(
        'Values, which may hold variables. They win over valuesFrom.',
      ).optional(),
      valuesFrom: z.array(valuesSourceSchema).max(20).optional().describe('More values. A later one wins.'),
      skipHooks: z.boolean().optional().describe('Installs a chart that has install or upgrade hooks, without them.'),
    })
    .describe('A Helm chart.'),
  {
    rule: 'has(self.configMap) ? !has(self.repository) && !has(self.version) && !has(self.digest) : has(self.repository) && has(self.chart) && has(self.version)',
    message: 'set repository, chart and version, or else configMap',
  },
);

export type ChartSpec = z.infer<typeof chartSchema>;

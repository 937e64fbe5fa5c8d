import { systemClock } from '../kube/clock.ts';
import { ExplainedError } from '../kube/errors.ts';
import { findOperatorCredentials } from '../kube/find-credentials.ts';
import type { Manifest } from '../kube/objects.ts';
import { events } from '../kube/resources.ts';
import { DeclaredAccess } from './access.ts';
import { check, controllerSchema, operatorOptionsSchema, runOptionsSchema } from './arguments.ts';
import { crdOf } from './crd.ts';
import type { CustomKind } from './custom-kind.ts';
import { Manager } from './manager.ts';
import { allow, baseRules, rolesFor } from './rbac.ts';
import { createLogger } from './stdout-logger.ts';
import { checkSameOnServer } from './structural-schema.ts';
import type { Controller, Operator, OperatorOptions } from './types.ts';
import { addController } from './user-controller.ts';

export function createOperator(options: OperatorOptions): Operator {
  check('options', operatorOptionsSchema, options);
  const { name, namespace = 'default', namespaces } = options;
  const controllers: { controller: Controller<unknown, unknown>; access: DeclaredAccess; crd: Manifest }[] = [];

  return {
    controller(given) {
      check('controller', controllerSchema, given);
      const controller = given as Controller<unknown, unknown>;
      const kind = controller.for as CustomKind;
      if (!kind.definition) throw new ExplainedError(`"for" takes a kind from defineKind, and ${kind.kind} is not one`);
      const crd = crdOf(kind);
      const { spec, status } = kind.definition;
      checkSameOnServer(spec, `${kind.kind}.spec`);
      if (status) checkSameOnServer(status, `${kind.kind}.status`);
      if (controllers.some((other) => other.crd.metadata.name === crd.metadata.name))
        throw new ExplainedError(`${kind.kind} has a controller already`);
      const access = new DeclaredAccess(kind, kind.plural, controller, { forLibrary: true });
      controllers.push({ controller, crd, access });
    },

    manifests() {
      const rules = [...baseRules(name), ...controllers.flatMap(({ access }) => access.rules)];
      // Events about a cluster-scoped object go in the namespace `default`.
      if (namespaces && controllers.some(({ controller }) => !controller.for.namespaced))
        rules.push(allow('default', ['get', 'create'], events));
      const serviceAccount = { name, namespace };
      const manifests = [
        ...controllers.map(({ crd }) => crd),
        { apiVersion: 'v1', kind: 'ServiceAccount', metadata: serviceAccount },
        ...rolesFor(rules, { serviceAccount, roleName: name, scopes: { watched: namespaces, default: ['default'] } }),
      ];
      return JSON.parse(JSON.stringify(manifests)) as Manifest[];
    },

    async run(signal, runOptions = {}) {
      check('options', runOptionsSchema, runOptions);
      const { listen, ...connection } = runOptions;
      if (controllers.length === 0) throw new ExplainedError('the operator has no controller; add one before run()');
      const credentials = await findOperatorCredentials(connection, process.env, systemClock);
      const log = options.log ?? createLogger({ logLevel: 'info', logFormat: 'text' });
      const manager = new Manager({ name, namespace, namespaces, credentials, log, listen });
      for (const { controller, access } of controllers) addController(manager, controller, access);
      await manager.run(signal);
    },
  };
}

import fc from 'fast-check';
import { expect, it } from 'vitest';
import { EGRESS_FILE, planTraffic, SERVE_FILE } from './traffic.ts';

const port = fc.record({ port: fc.integer({ min: 1, max: 4 }), protocol: fc.constantFrom('TCP', 'UDP') });
const ports = fc.uniqueArray(port, { minLength: 1, selector: (each) => JSON.stringify(each) });
const target = fc.record({ name: fc.constantFrom('a', 'b', 'c', 'd'), ip: fc.constant('100.64.0.1'), ports });
const targets = fc.uniqueArray(target, { selector: ({ name }) => name });

const plan = (egress, files?) => planTraffic('g', { type: 'egress', egress }, files);
const routesOf = ({ services }) =>
  [...services].flatMap(([name, { ports }]) => ports.map((each) => [each.targetPort, `${name} ${each.name}`]));

it('a port on the pod has one meaning, before and after any edit, and a route keeps its port', () => {
  const nearTheEnd = JSON.stringify({ x: { ports: [{ protocol: 'TCP', matchPort: 19_995, targetPort: 1 }] } });
  const start = fc.oneof(fc.constant(nearTheEnd), fc.json(), fc.string());
  fc.assert(
    fc.property(start, targets, targets, (text, first, second) => {
      const before = plan(first, { [EGRESS_FILE]: text });
      const after = plan(second, before.files);
      const routes = [...routesOf(before), ...routesOf(after)];
      const distinct = new Set(routes.map(String)).size;
      expect(new Set(routes.map(([podPort]) => podPort)).size).toBe(distinct);
      expect(new Set(routes.map(([, route]) => route)).size).toBe(distinct);
      expect(routes.every(([podPort]) => podPort >= 10_000 && podPort < 20_000)).toBe(true);
      const reordered = second.toReversed().map((each) => ({ ...each, ports: each.ports.toReversed() }));
      expect(plan(reordered, after.files).files).toEqual(after.files);
    }),
    { seed: 5 },
  );
});

it("a Service's port leads to its targetPort, and takes another port on the pod when that changes", () => {
  const db = (...ports) => [
    { name: 'db', ip: '100.64.0.1', ports: ports.map((each) => ({ protocol: 'TCP', ...each })) },
  ];
  const pathsOf = ({ files, services }) => {
    const mappings = JSON.parse(files[EGRESS_FILE])['g-db'].ports;
    const through = (podPort) => mappings.filter(({ matchPort }) => matchPort === podPort);
    return services
      .get('g-db')
      .ports.map((each) => [
        each.port,
        each.targetPort,
        ...through(each.targetPort).map(({ targetPort }) => targetPort),
      ]);
  };
  const before = plan(db({ port: 80, targetPort: 8080 }, { port: 8080 }));
  expect(pathsOf(before)).toEqual([
    [80, 10_000, 8080],
    [8080, 10_000, 8080],
  ]);
  expect(pathsOf(plan(db({ port: 80, targetPort: 81 }, { port: 8080 }), before.files))).toEqual([
    [80, 10_001, 81],
    [8080, 10_000, 8080],
  ]);
});

it('ingress is a serve config, and never an empty file, which the image would skip', () => {
  const serve = (ingress) => JSON.parse(planTraffic('g', { type: 'ingress', ingress }).files[SERVE_FILE]);
  expect(serve([{ port: 80, forwardTo: 'web:8080' }])).toEqual({ TCP: { 80: { TCPForward: 'web:8080' } } });
  expect(serve(undefined)).toEqual({});
});

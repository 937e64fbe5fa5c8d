import { describeKeys } from '../inspect/dependents.ts';
import type { Graph } from '../inspect/graph.ts';
import style from './graph-page.css';
import page from './graph-page.html';

const FILLS = {
  Current: '#d3f0da',
  Waiting: '#fdf0c4',
  Delivering: '#d0e8fb',
  Stale: '#fbd5d5',
  Blocked: '#fbd5d5',
  Unknown: '#e8dcf7',
  Unmanaged: '#eeeeee',
};

/** Both languages take these characters as text, and a valid name or key has no others. */
function label(text: string): string {
  return `"${text.replace(/[^\w ./,()-]/g, '?')}"`;
}

function sourceLabel({ id, missing }: Graph['sources'][number]): string {
  return label(missing ? `${id} (missing)` : id);
}

function keysLabel({ keys, except }: Graph['edges'][number]): string {
  return label(keys && keys.length > 3 ? `${keys.length} keys` : describeKeys({ keys, except }));
}

export function asMermaid({ sources, dependents, edges }: Graph): string {
  const ids = new Map([...sources, ...dependents].map(({ id }, index) => [id, `n${index}`]));
  const lines = [
    ...sources.map((source) => `${ids.get(source.id)}([${sourceLabel(source)}])`),
    ...dependents.map(({ id, state }) => `${ids.get(id)}[${label(`${id} (${state})`)}]:::${state}`),
    ...edges.map((edge) => `${ids.get(edge.from)} -->|${keysLabel(edge)}| ${ids.get(edge.to)}`),
    ...Object.entries(FILLS).map(([state, fill]) => `classDef ${state} fill:${fill},color:#000`),
  ];
  return ['flowchart LR', ...lines].join('\n  ');
}

export function asDot({ sources, dependents, edges }: Graph): string {
  const lines = [
    'rankdir=LR',
    ...sources.map((source) => `${label(source.id)} [label=${sourceLabel(source)}]`),
    ...dependents.map(
      ({ id, state }) =>
        `${label(id)} [label=${label(`${id} (${state})`)}, shape=box, style=filled, fillcolor="${FILLS[state]}"]`,
    ),
    ...edges.map((edge) => `${label(edge.from)} -> ${label(edge.to)} [label=${keysLabel(edge)}]`),
  ];
  return `digraph knockon {\n${lines.map((line) => `  ${line};\n`).join('')}}`;
}

/** A page is passed on and kept, so it says what it is of. */
export interface Origin {
  cluster: string;
  scope: string;
  readAt: string;
}

export function asHtml(graph: Graph, origin: Origin): string {
  // With no "<" in it, the data cannot end its script element.
  return page
    .replace('/* STYLE */', () => style)
    .replace('"GRAPH"', () => JSON.stringify({ ...graph, origin }).replaceAll('<', '\\u003c'));
}

// The Examples section of each help page, by the command's name.

export const EXAMPLES: Record<string, Record<string, string>> = {
  knockon: {
    'See it work, on a throwaway cluster': 'knockon demo',
    'Does everything in a namespace have its current config?': 'knockon -n shop status',
    'What would a new password restart?': 'knockon who secret/db --key password',
  },
  run: {
    'Log what would be delivered in two namespaces, and write nothing': 'knockon run --dry-run --namespaces shop,blog',
    'Run two controllers, and serve health and metrics':
      'knockon run --controllers workloads,oauth2-proxy --listen :8080',
  },
  demo: {
    'Watch a good change, a rollback and a check': 'knockon demo',
    'Keep the cluster afterwards, to follow the tutorial': 'knockon demo --keep',
  },
  status: {
    'Everything that knockon looks after, in every namespace': 'knockon status -A',
    'Only the Deployments with a label': 'knockon status deploy -l team=payments',
    'In a pipeline, wait until one workload has its config': 'knockon status deploy/web --wait --timeout 10m',
    'Follow one change to all that it reaches': 'knockon status configmap/app --wait',
    'Find the workloads that have not opted in': 'knockon status --unmanaged -A',
  },
  why: {
    'What a workload reads, and what it waits for': 'knockon why deploy/web',
    'The same for the workload of a pod': 'knockon why pod/web-6d5f9c7b8-x2x7q',
  },
  history: {
    'What was delivered, and how to undo the last change': 'knockon history deploy/web',
  },
  who: {
    'Everything that uses a ConfigMap': 'knockon who configmap/app',
    'Only what reads one key of a Secret': 'knockon who secret/db --key password -n shop',
  },
  plan: {
    'What applying a folder to the cluster would restart': 'knockon plan -f manifests/',
    'The same for a rendered chart': 'helm template shop ./chart | knockon plan -f - -n shop',
    'In CI, with no cluster, fail if a branch would break a workload':
      'knockon plan --from-git origin/main -f overlays/prod --fail-on breaks,invalid',
  },
  graph: {
    'A page to search and click through': 'knockon graph -A -o html > graph.html',
    "One team's part, drawn by Graphviz": 'knockon graph -l team=payments -o dot | dot -Tsvg > graph.svg',
  },
  deliver: {
    'Do not wait for the window or the stage': 'knockon deliver deploy/web',
  },
  rollback: {
    'Go back to the config before the last change': 'knockon rollback deploy/web -n shop',
  },
  pause: {
    'Hold every delivery in the cluster': 'knockon pause',
    'Hold only those in one namespace': 'knockon pause -n shop',
  },
  resume: {
    'See what ending the pause would release': 'knockon resume --dry-run',
    'End it': 'knockon resume',
    'Let a change go on, although one rollout failed with it': 'knockon resume --source configmap/app -n shop',
  },
  crds: {
    'Install the CRDs of one controller': 'knockon crds --controllers fleet | kubectl apply --server-side -f -',
  },
  version: {
    'Print the version': 'knockon version',
  },
  completion: {
    'bash, in ~/.bashrc': 'source <(knockon completion bash)',
    'zsh, in ~/.zshrc after compinit': 'source <(knockon completion zsh)',
    'fish, once': 'knockon completion fish > ~/.config/fish/completions/knockon.fish',
    '"kubectl knockon", once, into a folder on your PATH':
      'knockon completion kubectl > ~/bin/kubectl_complete-knockon && chmod +x ~/bin/kubectl_complete-knockon',
  },
};

export function examplesOf(name: string): string {
  const examples = Object.entries(EXAMPLES[name] ?? {}).map(([purpose, line]) => `  # ${purpose}\n  ${line}`);
  return `\nExamples:\n${examples.join('\n\n')}`;
}

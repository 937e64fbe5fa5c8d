// A Prometheus with one alert, `Errors`, which is active while a ready pod serves the value `errors`.
import type { Kubelet } from './kubelet.ts';
import { NAMESPACE } from './store.ts';

const PENDING_FOR = 30_000;

export class Prometheus {
  isDown = false;
  polls = 0;
  readonly #kubelet: Kubelet;

  constructor(kubelet: Kubelet) {
    this.#kubelet = kubelet;
  }

  rules() {
    this.polls++;
    if (this.isDown) throw new Error('connection refused');
    const failing = this.#kubelet.pods.filter((pod) => pod.isReady && pod.holds['files.one'] === 'errors');
    const alerts = failing.map(({ readAt }) => ({
      labels: { namespace: NAMESPACE },
      state: this.#kubelet.clock.now >= readAt.at(-1) + PENDING_FOR ? 'firing' : 'pending',
      activeAt: new Date(readAt.at(-1)).toISOString(),
    }));
    return { data: { groups: [{ rules: [{ name: 'Errors', type: 'alerting', alerts }] }] } };
  }
}

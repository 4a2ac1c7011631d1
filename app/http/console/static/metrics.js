// Reading the server's metrics.

const SAMPLE = /^lodestore_(\w+)(?:\{(.*)\})? (\S+)$/gm;
const OWN_POLLING = /route="(\/metrics|\/v1\/cluster)"/;

/** The metrics at one moment. Requests for the metrics themselves are left out. */
export class Reading {
  seconds = performance.now() / 1000;
  /** @type {Record<string, number>} */
  gauges = {};
  requests = 0;
  errors = 0;
  /** @type {Map<number, number>} The number of answers that took at most each number of seconds. */
  buckets = new Map();

  /** @param {string} text is in Prometheus's format. */
  constructor(text) {
    for (const [, name, labels, digits] of text.matchAll(SAMPLE)) {
      const value = Number(digits);
      if (!labels) this.gauges[name] = value;
      else if (OWN_POLLING.test(labels)) continue;
      else if (name === "requests_total") {
        this.requests += value;
        this.errors += labels.includes('status="5') ? value : 0;
      } else if (name === "request_seconds_bucket") {
        const bound = Number(labels.match(/\ble="(.*?)"/)?.[1].replace("+Inf", "Infinity"));
        this.buckets.set(bound, (this.buckets.get(bound) ?? 0) + value);
      }
    }
  }

  /**
   * Return how fast a counter has grown, or NaN if the server has restarted.
   * @param {Reading} earlier
   * @param {(reading: Reading) => number} counter
   */
  rate(earlier, counter) {
    const growth = counter(this) - counter(earlier);
    return growth < 0 ? Number.NaN : growth / (this.seconds - earlier.seconds);
  }

  /**
   * Return the milliseconds within which a share of the answers since an earlier reading came.
   * @param {Reading} earlier
   * @param {number} share
   */
  quantile(earlier, share) {
    const counts = [...this.buckets].map(([bound, count]) => [
      bound,
      count - (earlier.buckets.get(bound) ?? 0),
    ]);
    const total = counts.at(-1)?.[1] ?? 0;
    const bounded = counts.slice(0, -1);
    const bucket = bounded.find(([, count]) => count >= share * total) ?? bounded.at(-1);
    return total > 0 && bucket ? bucket[0] * 1000 : Number.NaN;
  }
}

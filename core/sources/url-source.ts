import type { IncomingMessage } from "node:http";
import { SECOND, sleep, withDeadline } from "../lib/clock";
import { digest } from "../lib/digest";
import { messageOf } from "../lib/errors";
import { readBounded } from "../lib/streams";
import { MAX_MANIFEST_BYTES } from "../manifests/limits";
import type { Declaration, Source } from "../model/manifest";
import type { FileSourceDeps } from "./file-source";

const FETCH_TIMEOUT_MS = 10 * SECOND;
const MAX_REDIRECTS = 5;

export interface UrlOptions {
  urls: URL[];
  headers: Record<string, string[]>;
  intervalMs: number;
}

/** A URL as it is shown and stored: its login and its query may be secret. */
export function urlOrigin({ origin, pathname, search }: URL): string {
  return `${origin}${pathname}${search ? `?(${digest(search).slice(0, 6)})` : ""}`;
}

/** Polls manifest URLs and keeps the catalog up to date with them. */
export class UrlSource {
  readonly #stop = new AbortController();
  readonly #loaded = new Set<URL>();

  constructor(
    private readonly options: UrlOptions,
    private readonly deps: Omit<FileSourceDeps, "store" | "renderer">,
  ) {}

  start(): void {
    for (const url of this.options.urls)
      this.deps.loops.keep(`follows ${urlOrigin(url)}`, this.#stop.signal, () => this.#follow(url));
  }

  stop(): void {
    this.#stop.abort();
  }

  /** Every URL has given a good manifest. */
  get complete(): boolean {
    return this.#loaded.size > 0 && this.#loaded.size === this.options.urls.length;
  }

  async #follow(url: URL): Promise<void> {
    const { clock, catalog, manifests } = this.deps;
    const { signal } = this.#stop;
    const origin = urlOrigin(url);
    while (!signal.aborted) {
      try {
        const deadline = { what: "the request", timeoutMs: FETCH_TIMEOUT_MS, signal };
        const bytes = await withDeadline(clock, deadline, (abort) => download(url, this.options.headers, abort));
        const source = { kind: "http", origin } as const;
        const before = catalog.contentsOf(source)?.declarations;
        const declarations = manifests.read(origin, bytes, { before, inFolder: false });
        if (declarations && this.#store(source, declarations)) this.#loaded.add(url);
      } catch (error) {
        if (!signal.aborted)
          manifests.fail(origin, `cannot be fetched: ${messageOf(error)}. Its pods are left as they are.`);
      }
      await sleep(clock, this.options.intervalMs, signal);
    }
  }

  #store(source: Source, declarations: Declaration[]): boolean {
    const { manifests } = this.deps;
    try {
      this.deps.target.update([{ source, declarations }]);
    } catch (error) {
      manifests.failToStore(source.origin, error);
      return false;
    }
    manifests.markStored(source.origin);
    return true;
  }
}

async function download(first: URL, headers: UrlOptions["headers"], signal: AbortSignal): Promise<Uint8Array> {
  let url = first;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    // The headers often hold a token, which is for that one server.
    const response = await get(url, url.origin === first.origin ? headers : {}, signal);
    const { statusCode = 0, headers: replied } = response;
    if (statusCode === 200) return readBody(response);
    response.destroy();
    if (statusCode < 300 || statusCode >= 400 || !replied.location)
      throw new Error(`the server answered ${statusCode}`);
    url = new URL(replied.location, url);
    if (url.protocol !== "https:" && url.protocol !== first.protocol)
      throw new Error(`it redirects to ${url.protocol}`);
  }
  throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
}

// Not fetch: that would send even a loopback request through HTTP_PROXY.
async function get(url: URL, headers: UrlOptions["headers"], signal: AbortSignal): Promise<IncomingMessage> {
  const client = url.protocol === "https:" ? await import("node:https") : await import("node:http");
  return new Promise((resolve, reject) =>
    client.get(url, { headers, signal, agent: false }, resolve).on("error", reject),
  );
}

async function readBody(response: IncomingMessage): Promise<Uint8Array> {
  const body = await readBounded(response, MAX_MANIFEST_BYTES);
  if (body.length <= MAX_MANIFEST_BYTES && !response.complete) throw new Error("the reply was cut off");
  return body;
}

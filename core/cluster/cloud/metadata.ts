import { type IncomingMessage, request } from "node:http";
import { type Clock, SECOND, withDeadline } from "../../lib/clock";
import { Failure, messageOf } from "../../lib/errors";
import { readBounded } from "../../lib/streams";
import type { CloudOptions, Placement } from "../../model/registration";
import { type MetadataRequest, PROVIDERS } from "./providers";

const TIMEOUT_MS = 5 * SECOND;
const MAX_REPLY_BYTES = 1024 * 1024;

/** Asks the provider's metadata service about this machine. */
export async function readPlacement(cloud: CloudOptions, clock: Clock, signal: AbortSignal): Promise<Placement> {
  const provider = PROVIDERS[cloud.provider];
  const base = (cloud.metadataUrl ?? provider.url).replace(/\/+$/, "");
  try {
    return await withDeadline(clock, { what: "the answer", timeoutMs: TIMEOUT_MS, signal }, (abort) =>
      provider.read((call) => ask(base, call, abort)),
    );
  } catch (error) {
    const cause = `cannot read the ${cloud.provider} metadata service at ${base}: ${messageOf(error)}`;
    throw new Failure("failed", `${cause}. Check --cloud-provider, or use --zone and --region in its place.`);
  }
}

// This does not use fetch, which would go through HTTP_PROXY and follow redirects.
async function ask(base: string, { method, path, headers }: MetadataRequest, signal: AbortSignal): Promise<string> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(`${base}${path}`, { method, headers, signal, agent: false }, resolve).on("error", reject).end();
  });
  if (response.statusCode !== 200) {
    response.destroy();
    throw new Error(`it answered ${response.statusCode} for ${path}`);
  }
  const body = await readBounded(response, MAX_REPLY_BYTES);
  if (body.length > MAX_REPLY_BYTES) throw new Error(`its answer for ${path} is larger than 1 MiB`);
  if (!response.complete) throw new Error(`its answer for ${path} was cut off`);
  return body.toString().trim();
}

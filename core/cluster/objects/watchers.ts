import type { TokenRequest } from "kubernetes-types/authentication/v1";
import type { Node, PersistentVolume } from "kubernetes-types/core/v1";
import type { RuntimeClass } from "kubernetes-types/node/v1";
import { backoffMs } from "../../lib/backoff";
import { MINUTE, SECOND, sleep, steadyNow } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import type { Claim, ClaimedVolume, ConfigMap, LinkedService, Secret, Service } from "../../model/manifest";
import type { Pod } from "../../model/pod";
import { claimNameOf } from "../../podspec/volumes";
import type { ClusterDeps } from "../deps";
import { claimedVolumeOf } from "./claimed-volume";
import type { Dependency } from "./dependencies";

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 5 * SECOND;
const TOKEN_LIFE_USED = 0.8;
const LONGEST_TOKEN_USE_MS = 24 * 60 * MINUTE;
/** A token is checked this often, because timers stand still during a suspend and do not follow a clock that is set. */
const TOKEN_CHECK_MS = MINUTE;

export interface Token {
  text: string;
  refreshAt: number;
}

/** Answers gives the type of answer for each kind of dependency. Null says that there is no such object. */
export interface Answers {
  ConfigMap: ConfigMap | null;
  Secret: Secret | null;
  Services: LinkedService[];
  claim: ClaimedVolume;
  RuntimeClass: Pick<RuntimeClass, "handler">;
  token: Token;
}

export type Answer = Answers[Dependency["kind"]];

export interface Watcher extends Omit<ClusterDeps, "logger" | "loops"> {
  /** An earlier agent stored this answer. */
  stored: Answer | undefined;
  onAnswer(answer: Answer): void;
  /** onError reports a failed request, which the watcher then retries. */
  onError(error: unknown): void;
}

/** Asks for what a pod needs in the ways that the Node authorizer allows, and keeps the answer fresh. */
export function runWatcher(dependency: Dependency, pod: Pod, watcher: Watcher): Promise<void> {
  switch (dependency.kind) {
    case "ConfigMap":
    case "Secret":
      return followObjects<ConfigMap | Secret>(`${dependency.kind.toLowerCase()}s`, dependency, watcher, ([object]) =>
        object ? essenceOf(object) : null,
      );
    case "Services":
      return followObjects<Service>("services", dependency, watcher, (services) => services.flatMap(linkOf));
    case "claim":
      return fetchClaim(dependency, pod, watcher);
    case "RuntimeClass":
      return fetchRuntimeClass(dependency.name, watcher);
    case "token":
      return refreshToken(dependency, pod, watcher);
  }
}

function followObjects<T extends ConfigMap | Secret | Service>(
  resource: string,
  { namespace, name }: { namespace: string; name?: string },
  { client, signal, onAnswer, onError }: Watcher,
  answerOf: (objects: T[]) => Answer,
): Promise<void> {
  let objects = new Map<string, T>();
  const answer = (): void => onAnswer(answerOf([...objects.values()]));
  return client.follow<T>({
    path: `/api/v1/namespaces/${namespace}/${resource}`,
    // The name is escaped, because the API server does not validate a volume's reference as a name.
    fieldSelector: name && `metadata.name=${name.replace(/[\\,=]/g, "\\$&")}`,
    signal,
    onError,
    onList(items) {
      objects = new Map(items.map((item) => [item.metadata.name, item]));
      answer();
    },
    onEvent(type, item) {
      if (type === "DELETED") objects.delete(item.metadata.name);
      else objects.set(item.metadata.name, item);
      answer();
    },
  });
}

/** Drops all metadata but the name. It changes at every write, and means nothing to a pod. */
function essenceOf<T extends ConfigMap | Secret>(object: T): T {
  return { ...object, metadata: { namespace: object.metadata.namespace, name: object.metadata.name } };
}

function linkOf({ metadata, spec }: Service): LinkedService[] {
  if (!spec?.clusterIP || spec.clusterIP === "None") return [];
  const ports = (spec.ports ?? []).map(({ name, port, protocol }) => ({ name, port, protocol }));
  return [{ name: metadata.name, ip: spec.clusterIP, ports }];
}

/** A node may not watch claims. A binding lasts as long as a pod uses it, so one answer is enough. */
async function fetchClaim(
  { namespace, name }: Dependency & { kind: "claim" },
  pod: Pod,
  watcher: Watcher,
): Promise<void> {
  const { client, nodeName, signal, stored } = watcher;
  if (stored) return watcher.onAnswer(stored);
  const get = <T>(path: string): Promise<T> => client.request<T>({ method: "GET", path: `/api/v1/${path}`, signal });
  await untilAnswered(watcher, async () => {
    const claim = await get<Claim>(`namespaces/${namespace}/persistentvolumeclaims/${encodeURIComponent(name)}`);
    const isEphemeral = pod.spec.volumes?.some((volume) => volume.ephemeral && claimNameOf(pod, volume) === name);
    const owner = claim.metadata.ownerReferences?.find(({ controller }) => controller);
    if (isEphemeral && owner?.uid !== pod.metadata.uid)
      throw new Failure(
        "failed",
        "the claim was not made for this pod's ephemeral volume. Delete it, or rename the volume",
      );
    if (claim.status?.phase !== "Bound" || !claim.spec?.volumeName) {
      throw new Failure("failed", "the claim is not bound to a PersistentVolume yet");
    }
    const volume = await get<PersistentVolume>(`persistentvolumes/${claim.spec.volumeName}`);
    const node = volume.spec?.nodeAffinity && (await get<Node>(`nodes/${nodeName}`));
    const claimed = claimedVolumeOf(claim, volume, { name: nodeName, labels: node?.metadata?.labels ?? {} });
    if (typeof claimed === "string") throw new Failure("failed", claimed);
    return claimed;
  });
}

async function fetchRuntimeClass(name: string, watcher: Watcher): Promise<void> {
  const { client, signal, stored } = watcher;
  if (stored) return watcher.onAnswer(stored);
  const path = `/apis/node.k8s.io/v1/runtimeclasses/${name}`;
  await untilAnswered(watcher, async () => {
    const { handler } = await client.request<RuntimeClass>({ method: "GET", path, signal });
    return { handler };
  });
}

async function refreshToken(
  { audience, seconds }: Dependency & { kind: "token" },
  pod: Pod,
  watcher: Watcher,
): Promise<void> {
  const { client, clock, signal } = watcher;
  const { namespace, name, uid } = pod.metadata;
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${pod.spec.serviceAccountName || "default"}/token`;
  const body: TokenRequest = {
    apiVersion: "authentication.k8s.io/v1",
    kind: "TokenRequest",
    spec: {
      audiences: audience ? [audience] : [],
      expirationSeconds: seconds,
      boundObjectRef: { apiVersion: "v1", kind: "Pod", name, uid },
    },
  };
  let token = watcher.stored as Token | undefined;
  if (token) watcher.onAnswer(token);
  // The clock was set back while no agent ran, so the token's age is unknown.
  if (token && token.refreshAt - clock.now() > tokenUseMs(seconds)) token = undefined;
  while (!signal.aborted) {
    if (token) await untilDue(token, watcher);
    token = await untilAnswered(watcher, async () => {
      const { spec, status } = await client.request<TokenRequest>({ method: "POST", path, body, signal });
      if (!status?.token) throw new Failure("failed", "the API server's answer holds no token");
      // The server may grant less than was asked. Its clock may differ from ours, so its expiry time is not used.
      return { text: status.token, refreshAt: clock.now() + tokenUseMs(spec.expirationSeconds ?? seconds) };
    });
  }
}

function tokenUseMs(lifeSeconds: number): number {
  return Math.min(lifeSeconds * SECOND * TOKEN_LIFE_USED, LONGEST_TOKEN_USE_MS);
}

/** Waits until the token is due for a refresh, by the wall clock or by elapsed time, whichever comes first. */
async function untilDue({ refreshAt }: Token, { clock, signal }: Watcher): Promise<void> {
  const steadyDueAt = refreshAt - clock.steppedMs();
  while (!signal.aborted) {
    const leftMs = Math.min(refreshAt - clock.now(), steadyDueAt - steadyNow(clock));
    if (leftMs <= 0) return;
    await sleep(clock, Math.min(leftMs, TOKEN_CHECK_MS), signal);
  }
}

/** The first retries are quick: the authorizer learns of a pod a moment after its node does. */
async function untilAnswered<T extends Answer>(watcher: Watcher, ask: () => Promise<T>): Promise<T | undefined> {
  const { clock, signal } = watcher;
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      const answer = await ask();
      watcher.onAnswer(answer);
      return answer;
    } catch (error) {
      watcher.onError(error);
    }
    await sleep(clock, backoffMs(failures, FIRST_RETRY_MS, LONGEST_RETRY_MS), signal);
  }
  return undefined;
}

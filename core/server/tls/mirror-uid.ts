import { type KubeClient, MIRROR_ANNOTATION } from "../../model/cluster";
import type { Pod } from "../../model/pod";

const NAME = "[a-z0-9][a-z0-9.-]*";
const WITH_UID = new RegExp(
  `^/(?:(?:exec|attach)(?=(?:/[^/?]+){4})|portForward)/(${NAME})/(${NAME})/([\\w-]+)(?=[/?]|$)`,
);

/** The cluster knows a manifest pod by its mirror's UID. Puts the pod's own in its place in a streaming URL. */
export async function withOwnUid(url: string, client: Pick<KubeClient, "request">): Promise<string> {
  const [start, namespace, name, uid] = WITH_UID.exec(url) ?? [];
  if (!start || !uid) return url;
  const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
  // Left as it is, an unknown UID is refused by the route.
  const pod = await client.request<Pod>({ method: "GET", path }).catch(() => undefined);
  const own = pod?.metadata.uid === uid ? pod.metadata.annotations?.[MIRROR_ANNOTATION] : undefined;
  return own ? start.slice(0, -uid.length) + encodeURIComponent(own) + url.slice(start.length) : url;
}

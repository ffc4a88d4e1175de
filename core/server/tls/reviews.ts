import { type Clock, MINUTE, SECOND, steadyNow } from "../../lib/clock";
import { digest } from "../../lib/digest";
import type { KubeClient } from "../../model/cluster";
import { HttpFailure } from "../router";

export interface User {
  username: string;
  uid?: string;
  groups?: string[];
  extra?: Record<string, string[]>;
}

export interface Reviews {
  /** `userOf` returns undefined for a token that the cluster does not know. */
  userOf(token: string): Promise<User | undefined>;
  allows(user: User, verb: string, subresource: string): Promise<boolean>;
}

const YES_LASTS_MS = MINUTE;
const NO_LASTS_MS = 10 * SECOND;
const MAX_REMEMBERED = 1024;
/** Anyone can send a token, and must not be able to flood the API server through this node. */
const MAX_UNDER_WAY = 32;

/** Asks the API server who a caller is and what it may do to this node. Rejects when there is no answer. */
export function clusterReviews(client: Pick<KubeClient, "request">, nodeName: string, clock: Clock): Reviews {
  const review = async <Status>(group: string, kind: string, spec: object): Promise<Status | undefined> => {
    const apiVersion = `${group}.k8s.io/v1`;
    const path = `/apis/${apiVersion}/${kind.toLowerCase()}s`;
    return (await client.request<{ status?: Status }>({ method: "POST", path, body: { apiVersion, kind, spec } }))
      .status;
  };
  const [users, decisions] = [remembering<User | undefined>(clock), remembering<boolean>(clock)];
  return {
    userOf: (token) =>
      users(token, async () => {
        const status = await review<{ authenticated?: boolean; user?: User }>("authentication", "TokenReview", {
          token,
        });
        return status?.authenticated === true && status.user?.username ? status.user : undefined;
      }),
    allows({ username, uid, groups, extra }, verb, subresource) {
      const resourceAttributes = { verb, group: "", version: "v1", resource: "nodes", subresource, name: nodeName };
      const spec = { user: username, uid, groups, extra, resourceAttributes };
      return decisions(JSON.stringify(spec), async () => {
        return (await review<{ allowed?: boolean }>("authorization", "SubjectAccessReview", spec))?.allowed === true;
      });
    },
  };
}

/** Callers with the same question share one answer. A failure is not remembered, and neither is a question's text. */
function remembering<T>(clock: Clock): (question: string, ask: () => Promise<T>) => Promise<T> {
  const known = new Map<string, { answer: T; until: number }>();
  const underWay = new Map<string, Promise<T>>();
  return async (question, ask) => {
    const key = digest(question);
    const entry = known.get(key);
    if (entry && steadyNow(clock) < entry.until) return entry.answer;
    const shared = underWay.get(key);
    if (shared) return shared;
    if (underWay.size >= MAX_UNDER_WAY) {
      throw new HttpFailure(429, { kind: "failed", message: "too many callers are being checked. Try again." });
    }
    const asking = ask().finally(() => underWay.delete(key));
    underWay.set(key, asking);
    const answer = await asking;
    known.delete(key);
    known.set(key, { answer, until: steadyNow(clock) + (answer ? YES_LASTS_MS : NO_LASTS_MS) });
    const [oldest = ""] = known.keys();
    if (known.size > MAX_REMEMBERED) known.delete(oldest);
    return answer;
  };
}

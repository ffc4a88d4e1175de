import { Failure } from "../../core/lib/errors";
import { kindNamed } from "../../core/manifests/kinds";
import { ROUTE_KINDS } from "../../core/model/route";

/** Each of these is a flag of `status`, and shows something other than pods. */
export const TOPIC_FLAGS = [
  "events",
  "services",
  "routes",
  "workloads",
  "apps",
  "configmaps",
  "secrets",
  "claims",
  "node",
] as const;

export type Topic = (typeof TOPIC_FLAGS)[number] | "pods";

const TOPICS_OF_KINDS: Record<string, Topic> = {
  ConfigMap: "configmaps",
  Secret: "secrets",
  PersistentVolumeClaim: "claims",
  ...Object.fromEntries(ROUTE_KINDS.map((kind) => [kind, "routes"])),
};

/** Returns the topic that a word such as `secret/db` or `app/shop` asks for. Words that may mean a pod ask for none. */
function topicOfWord(word: string): Topic | undefined {
  const [, kind = ""] = /^([^/]+)\//.exec(word) ?? [];
  return /^apps?$/i.test(kind) ? "apps" : TOPICS_OF_KINDS[kindNamed(kind) ?? ""];
}

/** chooseTopic finds what `status` is to show from its flags and its words, and takes that topic's kind off the words. */
export function chooseTopic(flagged: Topic[], words: string[]): { topic: Topic; names: string[] } {
  const [first, second] = flagged;
  if (second) throw new Failure("usage", `--${first} and --${second} show different things. Choose one.`);
  const topic = first ?? words.map(topicOfWord).find(Boolean) ?? "pods";
  const stranger = words.find((word) => (topicOfWord(word) ?? first ?? "pods") !== topic);
  if (stranger !== undefined) {
    const other = first ? `--${first}` : `"${words.find((word) => topicOfWord(word) === topic)}"`;
    throw new Failure("usage", `${other} and "${stranger}" show different things. Choose one.`);
  }
  return { topic, names: words.map((word) => (topicOfWord(word) ? word.slice(word.indexOf("/") + 1) : word)) };
}

import { pipeline } from "node:stream/promises";
import { splice } from "../../core/lib/splice";
import type { NodeView } from "../../core/model/view";
import type { Channel } from "./link";
import type { Calls, ReplyOf, RequestOf } from "./protocol";

export type Handlers<Names extends keyof Calls> = {
  [Name in Names]: (request: RequestOf<Name>, channel: Channel) => ReplyOf<Name> | Promise<ReplyOf<Name>>;
};

type PodCall = "openNode" | "origins" | "snapshot" | "pod" | "connect" | "stat" | "owner" | "read" | "write";

/** podCalls answers a client that uses the node from its own machine. */
export function podCalls(open: () => Promise<NodeView>): Handlers<PodCall> {
  let node: NodeView;
  return {
    async openNode() {
      node = await open();
    },
    async origins() {
      const { objects } = await (await open()).inventory();
      return [...new Set(objects.map(({ source }) => source.origin))];
    },
    snapshot: () => node.snapshot(),
    pod: (name) => node.pod(name),
    async connect({ pod, port }, channel) {
      splice(channel, await node.connect(pod, port, channel.signal)).catch((error) => channel.destroy(error));
    },
    stat: ({ target, path }) => node.files(target).stat(path),
    owner: (target) => node.files(target).owner(),
    async read({ target, path }, channel) {
      // A failure destroys the channel, which tells the client.
      pipeline(await node.files(target).read(path, channel.signal), channel).catch(() => {});
    },
    write: ({ target, path }, channel) =>
      node.files(target).write(path, channel.iterator({ destroyOnReturn: false }), channel.signal),
  };
}

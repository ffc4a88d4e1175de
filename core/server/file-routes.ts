import { Failure } from "../lib/errors";
import type { ContainerFiles } from "../model/container-files";
import type { NodeView } from "../model/view";
import type { Call, Reply, Route } from "./router";
import { OWN_API } from "./wire";

/** `ContainerFiles` over HTTP: `files/NAMESPACE/POD/CONTAINER/CALL?path=PATH`. Serve them to the owner only. */
export function fileRoutes(view: Pick<NodeView, "files">): Route[] {
  const route = (
    method: string,
    name: keyof ContainerFiles,
    handle: (files: ContainerFiles, call: Call) => Promise<Reply>,
  ): Route => ({
    methods: [method],
    path: `${OWN_API}/files/*/*/*/${name}`,
    handle(call) {
      const [namespace = "", pod = "", container = ""] = call.params;
      return handle(view.files({ namespace, name: pod, container }), call);
    },
  });
  return [
    route("GET", "stat", async (files, call) => ({ json: await files.stat(pathIn(call)) })),
    route("GET", "owner", async (files) => ({ json: await files.owner() })),
    route("GET", "read", async (files, call) => ({
      type: "application/x-tar",
      stream: await files.read(pathIn(call), call.signal),
      failureInTrailer: true,
    })),
    route("POST", "write", async (files, call) => {
      const body = call.request.iterator({ destroyOnReturn: false });
      const unclosable = { [Symbol.asyncIterator]: () => ({ next: () => body.next() }) };
      try {
        await files.write(pathIn(call), unclosable, call.signal);
      } finally {
        // A client that is still sending would meet a broken connection, and never read the answer.
        for await (const _ of body);
      }
      return { json: {} };
    }),
  ];
}

function pathIn({ query }: Call): string {
  const path = query.get("path");
  if (path) return path;
  throw new Failure("usage", 'the query needs a "path"');
}

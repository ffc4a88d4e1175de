import { expect } from "bun:test";
import { eventually } from "../support/eventually";
import { inside, readyPod } from "../support/inside";
import { rootTest } from "../support/needs";
import { testNode } from "../support/node";
import { otherHost } from "../support/other-host";
import { idle, pod } from "../support/pods";
import { endpointSlice, service } from "../support/services";

/** Answers each connection with its client's address. */
const SERVER = `Bun.serve({ port: 8080, fetch: (request, server) => new Response(server.requestIP(request).address), hostname: "0.0.0.0" })`;

rootTest("a Service with no selector leads pods, the node and other hosts to another machine", async () => {
  await using node = testNode();
  await using database = await otherHost();
  await using visitor = await otherHost();
  node.spawn(["-e", SERVER], { command: [...database.entry, process.execPath] });
  await eventually(() => fetch(`http://${database.address}:8080/`));
  const env = [{ name: "URL", value: "http://$(DB_SERVICE_HOST):$(DB_SERVICE_PORT)/" }];
  const manifest = node.write("app.yaml", [
    service("db", { type: "NodePort", selector: undefined, ports: [{ port: 80, nodePort: 30417 }] }),
    endpointSlice("db", [database.address]),
    pod("client", { containers: [idle("main", { env })] }),
  ]);
  expect(await node.cli(["sync", manifest])).toMatchObject({ code: 0 });

  const client = await readyPod(node, "client");
  const url = await inside(client, "echo $URL");
  const replies = [
    await inside(client, "wget -qO- $URL"),
    await inside(client, "wget -qO- http://db/"),
    await (await fetch(url)).text(),
    (await visitor.run(["busybox", "wget", "-qO-", `http://${visitor.nodeAddress}:30417/`])).stdout,
  ];
  expect(replies).toEqual(replies.map(() => database.nodeAddress));
});

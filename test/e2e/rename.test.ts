import { expect } from "bun:test";
import { importDebianImage, NGINX } from "../../scripts/lab/debian-image";
import { dockerHost } from "../support/engine";
import { startLoad } from "../support/load";
import { nginx, nginxTest } from "../support/nginx";
import { testNode } from "../support/node";
import { manifestText } from "../support/pods";
import { service } from "../support/services";
import { replicated } from "../support/workloads";

const NODE_PORT = 30091;
const labels = { app: "web" };

function site(name: string, more = {}) {
  const template = { metadata: { labels }, spec: { containers: [nginx(name, more)] } };
  return manifestText([
    service("web", { type: "NodePort", ports: [{ port: 80, targetPort: 8080, nodePort: NODE_PORT }] }),
    replicated("Deployment", name, { replicas: 2, selector: { matchLabels: labels }, template }),
  ]);
}

nginxTest(
  "no request fails when a Deployment is renamed by a prune, to a bad version, or in a followed file",
  async () => {
    await importDebianImage(dockerHost, NGINX);
    await using node = testNode();
    const prune = (name, more = {}) => node.cli(["sync", "--prune", "-"], { stdin: site(name, more) });
    expect(await prune("first")).toMatchObject({ code: 0 });
    await using load = startLoad({ url: `http://127.0.0.1:${NODE_PORT}/`, mostRequests: 1_000_000 });
    await load.answered("first");

    const failed = await prune("second", { image: "localhost/absent:1", imagePullPolicy: "Never" });
    expect(failed).toMatchObject({ code: 1, stderr: expect.stringContaining("2 old pods still serve") });
    expect(failed.stdout).not.toContain("pod/first-0 deleted");
    expect((await node.cli(["status"])).stdout).toContain(
      "until Service web has an available pod of deployment/second",
    );
    expect(await prune("second")).toMatchObject({ code: 0, stdout: expect.stringContaining("pod/first-0 deleted") });

    node.write("web.yaml", site("second"));
    await node.startAgent();
    node.write("web.yaml", site("third"));
    await load.answered("third");
    expect(await node.cli(["sync", "-"], { stdin: site("third") })).toMatchObject({ code: 0 });
    const { items } = JSON.parse((await node.cli(["status", "-o", "json"])).stdout);
    expect(items.map(({ metadata }) => metadata.name)).toEqual(["third-0", "third-1"]);
    expect((await load.stop()).failures).toEqual([]);
  },
);

import { describe, expect } from "bun:test";
import { copyFileSync, cpSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { importBusybox } from "../../scripts/lab/busybox";
import { isDownloaded, SERVERS } from "../../scripts/lab/debian-image";
import { renderToolsPath } from "../../scripts/lab/render-tools";
import { isRoot, ROOT } from "../../scripts/tool";
import { eventually } from "../support/eventually";
import { HOST, type Server, server } from "../support/guide-server";
import { startLoad } from "../support/load";
import { outputLike, readPage, readText, sessionSteps } from "../support/manual";
import { testNeeding } from "../support/needs";
import { manifestText, secret } from "../support/pods";
import { importHomelabImage } from "../support/repository";
import { importShopImages } from "../support/shop";

const guide = readPage("docs/guide.md");
const fromCompose = { page: guide, folder: "/srv/shop", importImages: importShopImages };
const debianTest = testNeeding("root on Debian or Ubuntu", isRoot() && isDownloaded(SERVERS));

/** What Compose would be running: containers under its names, one of them on port 80, and two orders. */
async function runAsCompose({ output, shell, path }: Server) {
  writeFileSync(path("/srv/shop/compose.yaml"), guide.blocks.find(({ language }) => language === "yaml")?.text ?? "");
  await output(`
    docker run --detach --name shop-db-1 --env POSTGRES_PASSWORD=change-me postgres:15
    docker run --detach --name shop-cache-1 redis:7
    docker run --detach --name shop-web-1 --publish 80:8080 example/shop:1`);
  const fill = "docker exec shop-db-1 psql -U postgres -c 'create table orders as select generate_series(1, 2) as id'";
  await eventually(async () => (await shell(fill)).code === 0, { what: "the old database", timeoutMs: 60_000 });
}

/** What k3s would have: a database with two rows in a claim's folder, its Secrets, and a repository with a sealed one. */
async function runAsK3s({ output, path }: Server) {
  cpSync(join(ROOT, "test/fixtures/homelab"), path("/srv/homelab"), { recursive: true });
  rmSync(path("/srv/homelab/apps/site"), { recursive: true });
  const inShop = (object) => ({ ...object, metadata: { ...object.metadata, namespace: "shop" } });
  const sealed = {
    apiVersion: "bitnami.com/v1alpha1",
    kind: "SealedSecret",
    metadata: { name: "mail" },
    spec: { encryptedData: { password: "AgB" } },
  };
  writeFileSync(path("/srv/homelab/apps/shop/mail.yaml"), manifestText(inShop(sealed)));
  const secrets = [secret("mail", { password: "for-mail" }), secret("shop-db", { password: "made-by-the-chart" })];
  writeFileSync(path("/usr/local/bin/kubectl"), `#!/bin/sh\ncat <<'END'\n${manifestText(secrets.map(inShop))}\nEND\n`, {
    mode: 0o755,
  });
  writeFileSync(path("/usr/local/bin/k3s-killall.sh"), "#!/bin/sh\n", { mode: 0o755 });
  const claim = "/var/lib/rancher/k3s/storage/pvc-1_shop_data-shop-db-0";
  await output(`
    sed -i s/shop.test/${HOST}/ apps/shop/release.yaml
    ln -s ${Bun.which("helm", { PATH: renderToolsPath() })} /usr/local/bin
    mkdir -p ${claim} && chmod 777 ${claim}
    docker run --rm --user 65534 --volume ${claim}:/data --env PGDATA=/data/postgres localhost/homelab:1 sh -ec '
      PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
      echo made-by-the-chart | initdb --no-sync --auth=md5 --username=postgres --pwfile=/dev/stdin
      echo "host all all all md5" >>$PGDATA/pg_hba.conf
      echo "create table visits (id uuid default gen_random_uuid()); insert into visits values (default), (default)" |
        postgres --single -F postgres'`);
}

describe.concurrent("the manual's commands", () => {
  debianTest(
    "of the README put an app on HTTPS, deploy it and roll it back with no failed request",
    async () => {
      await using cleanUp = new AsyncDisposableStack();
      const page = readPage("README.md");
      const importImages = (host) => importBusybox(host, /image: (\S+)/.exec(readText("examples/web.yaml"))[1]);
      const machine = await server(cleanUp, { page, folder: "/usr/local/src/podwright", importImages });
      const steps = sessionSteps(page.blocks.find(({ language }) => language === "console").text);
      const follow = async (some) => {
        for (const { typed, shown } of some) expect(await machine.output(typed), typed).toMatch(outputLike(shown));
      };
      await follow(steps.slice(0, 2));
      const tls = { ca: machine.pebble.root, servername: HOST };
      await using load = startLoad(
        { url: "https://127.0.0.1/", tls, clients: 1, pauseMs: 50, timeoutMs: 20_000 },
        machine,
      );
      await follow(steps.slice(2));
      const { answers, failures } = await load.stop();
      expect([failures, new Set(Object.keys(answers).map((answer) => answer.slice(0, 9)))]).toEqual([
        [],
        new Set(["version 1", "version 2"]),
      ]);
    },
    360_000,
  );

  debianTest(
    "take a repository from k3s, with its data and its generated password",
    async () => {
      await using cleanUp = new AsyncDisposableStack();
      const page = readPage("docs/guide-k3s.md");
      const machine = await server(cleanUp, { page, folder: "/srv/homelab", importImages: importHomelabImage });
      await runAsK3s(machine);
      await machine.follow("start-the-agent", guide);
      for (const step of page.anchors.slice(1, -1)) await machine.follow(step);
      const uid = "podwright status -n shop shop-db-0 -o json | grep -m1 '\"uid\"'";
      const database = await machine.output(uid);
      await machine.follow(page.anchors.at(-1));
      expect(await machine.output(uid)).toBe(database);
    },
    360_000,
  );

  debianTest(
    "take an app from Compose to production, to another machine, and away",
    async () => {
      await using cleanUp = new AsyncDisposableStack();
      const [old, fresh] = await Promise.all([server(cleanUp, fromCompose), server(cleanUp, fromCompose)]);
      const steps = guide.anchors.slice(1);
      const between = (first: string, last: string) => steps.slice(steps.indexOf(first), steps.indexOf(last) + 1);
      const setUp = between("start-the-agent", "a-host-name-and-https");
      const inService = between("deploy", "maintain");
      expect(steps).toEqual([...setUp, ...inService, "restore-on-a-new-machine", "uninstall"]);

      await runAsCompose(old);
      for (const step of setUp) await old.follow(step);

      const uid = "podwright status db-0 -o json | grep -m1 '\"uid\"'";
      const database = await old.output(uid);
      const tls = { ca: old.pebble.root, servername: HOST };
      await using load = startLoad(
        { url: "https://127.0.0.1/", tls, clients: 2, pauseMs: 100, timeoutMs: 20_000 },
        old,
      );
      for (const step of inService) await old.follow(step);
      const { answers, failures } = await load.stop();
      expect(failures).toEqual([]);
      expect(Object.keys(answers).sort()).toEqual([1, 2, 3].map((version) => `shop ${version} has 2 orders`));
      expect(await old.output(uid)).toBe(database);
      expect(old.pebble.orders()).toBe(1);

      copyFileSync(old.path("/var/backups/shop.tgz"), fresh.path("/var/backups/shop.tgz"));
      await fresh.follow("start-the-agent");
      await Promise.all([fresh.follow("restore-on-a-new-machine"), old.follow("uninstall")]);
      const left = "docker ps --all --format '{{.Names}}' | sort; iptables-save | grep -c PODW || true";
      expect(await old.output(left)).toBe("shop-cache-1\nshop-db-1\nshop-web-1\n0\n");
      expect(await old.output("ls /var/backups/shop")).toMatch(/^\w+\.dump\n$/);
    },
    360_000,
  );
});

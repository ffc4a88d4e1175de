import { expect } from "bun:test";
import { copyFileSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DEFAULT_FRONT_DOOR_SETTINGS } from "../../core/model/route";
import { isDownloaded, SERVERS } from "../../scripts/lab/debian-image";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { importTraefik } from "../../scripts/lab/traefik";
import { isRoot, ROOT } from "../../scripts/tool";
import { pebbleSigner, startAuthority } from "../support/acme";
import { eventually } from "../support/eventually";
import { startLoad } from "../support/load";
import { outputLike, readPage, sessionSteps } from "../support/manual";
import { testNeeding } from "../support/needs";
import { podwright } from "../support/node";
import { TestProcess } from "../support/process";
import { GUIDE_FIXTURES, importShopImages } from "../support/shop";

const guide = readPage("docs/guide.md");
const HOST = "shop.example.com";

/** Layers over the folders that the guide writes to, so that nothing reaches the real ones. */
const FURNISH = `
  mount --make-rshared /
  ip link set lo up
  for folder in /etc /srv /usr/local /var/backups /var/lib; do
    mkdir -p $LAYERS$folder/upper $LAYERS$folder/work
    mount -t overlay -o lowerdir=$folder,upperdir=$LAYERS$folder/upper,workdir=$LAYERS$folder/work overlay $folder
  done
  rm -rf /etc/podwright /var/lib/podwright /srv/shop /usr/local/src/podwright /usr/local/bin/podwright
  mkdir -p /etc/systemd/system /srv/shop /usr/local/src /usr/local/bin
  ln -s "${ROOT}" /usr/local/src/podwright
  cp "${GUIDE_FIXTURES}/systemctl" "${GUIDE_FIXTURES}/kompose" /usr/local/bin
  printf '#!/bin/sh\\nexec ${podwright.join(" ")} "$@"\\n' >/usr/local/bin/podwright
  chmod +x /usr/local/bin/podwright
  echo furnished
  exec cat`;

/** A machine with a network, files, an engine and an ACME authority of its own. */
async function server(cleanUp: AsyncDisposableStack) {
  const LAYERS = mkdtempSync("/run/layers-");
  const holder = new TestProcess(["unshare", "--net", "--mount", "--propagation=slave", "sh", "-ec", FURNISH], {
    stdin: { open: true },
    env: { LAYERS },
  });
  cleanUp.defer(async () => void (await holder.stop()));
  await holder.waitFor(/furnished/);
  const [netns, mountns] = ["net", "mnt"].map((kind) => `/proc/${holder.pid}/ns/${kind}`);
  const engine = cleanUp.use(await PrivateEngine.create([], { netns, mountns }));
  const [pebble] = await Promise.all([
    startAuthority({}, netns).then((started) => cleanUp.use(started)),
    importShopImages(engine.host),
    importTraefik(engine.host, DEFAULT_FRONT_DOOR_SETTINGS.image, pebbleSigner.cert),
  ]);
  const path = (inside: string) => `/proc/${holder.pid}/root${inside}`;
  writeFileSync(path("/etc/hosts"), `127.0.0.1 localhost\n${pebble.host.nodeAddress} ${HOST}\n`);
  writeFileSync(path("/etc/pebble.crt"), pebble.root);

  const entry = ["nsenter", `--net=${netns}`, `--mount=${mountns}`];
  const GIT_CONFIG_GLOBAL = join(mkdtempSync(join(tmpdir(), "git-")), "config");
  writeFileSync(GIT_CONFIG_GLOBAL, "[user]\nname = Ann\nemail = ann@example.com\n");
  const env = {
    PODWRIGHT_ACME_SERVER: pebble.server,
    CURL_CA_BUNDLE: "/etc/pebble.crt",
    DOCKER_HOST: engine.host,
    GIT_CONFIG_GLOBAL,
    PATH: `/usr/local/bin:${process.env.PATH}`,
  };
  const shell = (script: string) =>
    new TestProcess([...entry, "bash", "-euo", "pipefail", "-c", `exec 2>&1; cd /srv/shop\n${script}`], { env }).result;
  const output = async (script: string, expectedCode = 0) => {
    const { code, stdout } = await shell(script);
    expect(code, `${script}\n${stdout}`).toBe(expectedCode);
    return stdout;
  };
  cleanUp.defer(async () => void (await shell("systemctl disable --now podwright")));

  return {
    entry,
    shell,
    output,
    path,
    pebble,
    /** Types the commands under a heading of the guide. */
    async follow(section: string) {
      expect(guide.anchors).toContain(section);
      for (const { language, text } of guide.blocks.filter((block) => block.section === section)) {
        // `set -e` would pass over a failure before an `&&`.
        if (language === "sh") await output(text.replaceAll(" && ", "; "));
        if (language !== "console") continue;
        for (const { typed, shown } of sessionSteps(text)) {
          const fails = shown.some((line) => line.startsWith("error:"));
          expect(await output(typed, fails ? 1 : 0), typed).toMatch(outputLike(shown));
        }
      }
    },
  };
}

type Server = Awaited<ReturnType<typeof server>>;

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

testNeeding("root on Debian or Ubuntu", isRoot() && isDownloaded(SERVERS))(
  "the guide's commands take an app from Compose to production, to another machine, and away",
  async () => {
    await using cleanUp = new AsyncDisposableStack();
    const [old, fresh] = await Promise.all([server(cleanUp), server(cleanUp)]);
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
    await using load = startLoad({ url: "https://127.0.0.1/", tls, clients: 2, pauseMs: 100, timeoutMs: 20_000 }, old);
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

import { expect } from "bun:test";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DEFAULT_FRONT_DOOR_SETTINGS } from "../../core/model/route";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { importTraefik } from "../../scripts/lab/traefik";
import { ROOT } from "../../scripts/tool";
import { pebbleSigner, startAuthority } from "./acme";
import { type ManualPage, outputLike, sessionSteps } from "./manual";
import { podwright } from "./node";
import { TestProcess } from "./process";
import { GUIDE_FIXTURES } from "./shop";

export const HOST = "shop.example.com";

/** Layers over the folders that the guide writes to, so that nothing reaches the real ones. */
const FURNISH = `
  mount --make-rshared /
  ip link set lo up
  for folder in /etc /srv /usr/local /var/backups /var/lib; do
    mkdir -p $LAYERS$folder/upper $LAYERS$folder/work
    mount -t overlay -o lowerdir=$folder,upperdir=$LAYERS$folder/upper,workdir=$LAYERS$folder/work overlay $folder
  done
  rm -rf /etc/podwright /var/lib/podwright /var/lib/rancher /srv/shop /srv/homelab /usr/local/src/podwright /usr/local/bin/podwright
  mkdir -p /etc/systemd/system /srv/shop /srv/homelab /usr/local/src /usr/local/bin
  ln -s "${ROOT}" /usr/local/src/podwright
  cp "${GUIDE_FIXTURES}/systemctl" "${GUIDE_FIXTURES}/kompose" /usr/local/bin
  printf '#!/bin/sh\\nexec ${podwright.join(" ")} "$@"\\n' >/usr/local/bin/podwright
  chmod +x /usr/local/bin/podwright
  echo furnished
  exec cat`;

interface Reading {
  page: ManualPage;
  /** The page's commands are typed in this folder. */
  folder: string;
  importImages(host: string): Promise<unknown>;
}

/** A machine with a network, files, an engine and an ACME authority of its own. */
export async function server(cleanUp: AsyncDisposableStack, { page: guide, folder, importImages }: Reading) {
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
    importImages(engine.host),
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
    new TestProcess([...entry, "bash", "-euo", "pipefail", "-c", `exec 2>&1; cd ${folder}\n${script}`], { env }).result;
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
    async follow(section: string, page = guide) {
      expect(page.anchors).toContain(section);
      for (const { language, text } of page.blocks.filter((block) => block.section === section)) {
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

export type Server = Awaited<ReturnType<typeof server>>;

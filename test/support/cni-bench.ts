import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type CniOptions, withCni } from "../../core/cni/runtime";
import type { SandboxConfig } from "../../core/model/container-config";
import type { ContainerDetails, ContainerSummary, Runtime } from "../../core/model/runtime";
import { FakeClock } from "./fake-clock";
import { FakeRuntime } from "./fake-runtime";
import { identityOf, sandboxConfig } from "./runtime-configs";

export const RESULT = { cniVersion: "1.0.0", ips: [{ address: "10.1.0.5/24" }] };

/** Logs each call, and then runs the test's script for that command, if there is one. */
const PLUGIN = `#!/bin/sh
printf '%s\\t' "\${0##*/}" "$CNI_COMMAND" "$CNI_NETNS" "$CNI_CONTAINERID" "$CNI_IFNAME" "$CNI_ARGS" "$(cat)" >"$0.$$"
echo >>"$0.$$"
cat "$0.$$" >>"\${0%/*}/calls"
[ ! -e "$0.$CNI_COMMAND" ] || . "$0.$CNI_COMMAND"
[ "$CNI_COMMAND" = DEL ] || echo '${JSON.stringify(RESULT)}'
`;

/** A fake engine, and the scripted plugins "first" and "second". */
export class CniBench implements Disposable {
  readonly dir = mkdtempSync(join(tmpdir(), "cni-"));
  readonly confDir = join(this.dir, "net.d");
  readonly binDir = join(this.dir, "bin");
  readonly clock = new FakeClock();
  readonly engine = new FakeRuntime(this.clock);
  readonly warnings: string[] = [];
  podCIDRs: string[] = [];
  /** Whether a sandbox's process can be found. */
  visible = true;
  readonly #running = new Set<string>();
  readonly #networks = new Map<string, ContainerSummary["pluginNetwork"]>();

  constructor() {
    for (const folder of [this.confDir, this.binDir]) mkdirSync(folder);
    for (const name of ["first", "second"]) writeFileSync(join(this.binDir, name), PLUGIN, { mode: 0o755 });
  }

  /** As a newly started agent has it. */
  runtime(options: Partial<CniOptions> = {}) {
    return withCni(this.plainRuntime(), {
      confDir: this.confDir,
      binDirs: [join(this.dir, "absent"), this.binDir],
      stateDir: this.dir,
      clock: this.clock,
      logger: { debug() {}, info() {}, warn: (message) => this.warnings.push(message) },
      podCIDRs: () => this.podCIDRs,
      openNamespace: (sandbox) =>
        this.visible && this.#running.has(sandbox) ? { path: "/netns", [Symbol.dispose]() {} } : undefined,
      ...options,
    });
  }

  /** The engine alone, which remembers the sandboxes that were made for plugins and gives them no address. */
  plainRuntime(): Runtime {
    const { engine } = this;
    const marked = <T extends ContainerSummary | ContainerDetails>(seen: T): T => {
      const pluginNetwork = this.#networks.get(seen.id.id);
      return pluginNetwork ? { ...seen, pluginNetwork, ip: undefined } : seen;
    };
    const used: Partial<Runtime> = {
      list: async (podUid) => (await engine.list(podUid)).map(marked),
      inspect: (id) => engine.inspect(id).then((details) => details && marked(details)),
      createSandbox: async (config) => {
        const id = await engine.createSandbox(config);
        if (config.pluginNetwork) this.#networks.set(id.id, { ports: config.ports });
        return id;
      },
      start: (id) => engine.start(id).then(() => void this.#running.add(id.id)),
      remove: (id) => engine.remove(id).then(() => void this.#running.delete(id.id)),
    };
    return used as Runtime;
  }

  configure(content: string | object, file = "10-pods.conflist") {
    writeFileSync(join(this.confDir, file), typeof content === "string" ? content : JSON.stringify(content));
  }

  chain(plugins: object[], cniVersion = "1.0.0") {
    this.configure({ cniVersion, name: "pods", plugins });
  }

  script(plugin: string, command: "ADD" | "DEL" | "VERSION", text: string) {
    writeFileSync(join(this.binDir, `${plugin}.${command}`), text);
  }

  calls() {
    const log = join(this.binDir, "calls");
    const lines = existsSync(log) ? readFileSync(log, "utf8").split("\n").slice(0, -1) : [];
    return lines.map((line) => {
      const [plugin, command, netns, container, ifname, args, config = ""] = line.split("\t");
      return { step: `${command} ${plugin}`, netns, container, ifname, args, config: JSON.parse(config) };
    });
  }

  steps() {
    return this.calls().map(({ step }) => step);
  }

  [Symbol.dispose]() {
    rmSync(this.dir, { recursive: true, force: true });
  }
}

export function sandboxOf(podName: string, fields: Partial<SandboxConfig> = {}) {
  return sandboxConfig(identityOf({ podName, container: "POD" }), fields);
}

export async function startSandbox(runtime: Runtime, podName = "web", fields: Partial<SandboxConfig> = {}) {
  const id = await runtime.createSandbox(sandboxOf(podName, fields));
  await runtime.start(id);
  return id;
}

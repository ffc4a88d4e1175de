import { isFinished, isReady } from "../../core/model/pod";
import { IDLE, idle, shell } from "../support/pods";
import { type Case, ends, mainOf } from "./trial";

/** Prints the first of a container's cgroup files that exists, on either version of cgroups. */
const cgroupFile = (...names: string[]) => `cat ${names.map((name) => `/sys/fs/cgroup/${name}`).join(" ")} 2>/dev/null`;
const MEMORY_LIMIT = cgroupFile("memory.max", "memory/memory.limit_in_bytes");
const resource = (name: string, selector: string) => ({
  name,
  valueFrom: { resourceFieldRef: { resource: selector } },
});

/** On Docker these end otherwise than on the kubelet. */
export const CONTAINERD_CASES: Record<string, Case> = {
  "hosts-under-read-only-root": ends("Succeeded hosts", {
    containers: [
      shell("main", "for file in hosts resolv.conf; do (echo >>/etc/$file) 2>/dev/null && echo $file; done; true", {
        securityContext: { readOnlyRootFilesystem: true },
      }),
    ],
  }),
  "privileged-sys": ends("Succeeded rw", {
    containers: [
      shell("main", `awk '$2 == "/sys" { print substr($4, 1, 2) }' /proc/mounts`, {
        securityContext: { privileged: true },
      }),
    ],
  }),
  "low-port": ends("Succeeded bound", {
    containers: [shell("main", "httpd -p 80 && echo bound", { securityContext: { runAsUser: 1000 } })],
  }),
  "small-memory-limit": ends(`Succeeded ${5.5 * 2 ** 20}`, {
    restartPolicy: "OnFailure",
    containers: [shell("main", `${MEMORY_LIMIT}; true`, { resources: { limits: { memory: "5632Ki" } } })],
  }),
  "relative-working-folder": {
    async run(trial) {
      await trial.place({ containers: [shell("main", "pwd", { workingDir: "tmp" })] });
      const status = await trial.statusOnce(isFinished);
      return [status.phase, await trial.shown()];
    },
    expected: ["Failed", "StartError"],
  },
  "apparmor-annotation": {
    async run(trial) {
      const annotations = { "container.apparmor.security.beta.kubernetes.io/main": "unconfined" };
      await trial.place({ containers: [shell("main", "true")] }, { annotations });
      return (await trial.statusOnce(isFinished)).phase;
    },
    expected: "Succeeded",
  },

  "binary-secret-variable": {
    async run(trial) {
      const value = Buffer.from([0x61, 0xff, 0xe2, 0x82, 0x62]).toString("base64");
      await trial.api("POST", "secrets", { metadata: { name: trial.name }, data: { value } });
      const env = [{ name: "X", valueFrom: { secretKeyRef: { name: trial.name, key: "value" } } }];
      await trial.place({ containers: [shell("main", `printf %s "$X" | xxd -p`, { env })] });
      const status = await trial.statusOnce(
        (one) => isFinished(one) || /Error/.test(mainOf(one)?.state.waiting?.reason),
      );
      return isFinished(status) ? (await trial.kubectl("logs", trial.name)).trim() : trial.shown();
    },
    expected: "CreateContainerError",
  },

  "probe-source": {
    async run(trial) {
      const readinessProbe = { httpGet: { port: 8080 }, periodSeconds: 1 };
      await trial.place({ containers: [shell("main", "exec httpd -f -v -p 8080 -h /www", { readinessProbe })] });
      const { podIP } = await trial.statusOnce(isReady);
      const client = await trial.until(async () => /\d+\.\d+\.\d+\.\d+/.exec(await trial.kubectl("logs", trial.name)));
      return client[0] === podIP.replace(/\d+$/, "1") ? "the node" : client[0];
    },
    expected: "the node",
  },
  "probe-of-loopback": {
    async run(trial) {
      using server = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response() });
      const readinessProbe = { httpGet: { host: "127.0.0.1", port: server.port }, periodSeconds: 1 };
      await trial.place({ containers: [idle("main", { readinessProbe })] });
      return isReady(await trial.statusOnce(isReady));
    },
    expected: true,
  },
  "missing-probe-program": {
    async run(trial) {
      const livenessProbe = { exec: { command: ["/absent"] }, periodSeconds: 1, failureThreshold: 1 };
      await trial.place({ containers: [shell("main", "trap 'exit 3' TERM; sleep 8 & wait", { livenessProbe })] });
      const status = await trial.statusOnce(isFinished);
      return [
        mainOf(status).state.terminated.exitCode,
        /^Liveness probe \w+/.exec((await trial.event("Unhealthy")).message)[0],
      ];
    },
    expected: [0, "Liveness probe errored"],
  },
  "missing-exec-program": {
    async run(trial) {
      await trial.place({ containers: [shell("main", IDLE)] });
      await trial.statusOnce(isReady);
      const { cluster, node } = trial.subject;
      const { code, stdout, stderr } = await cluster.kubectl(["-n", node, "exec", trial.name, "--", "absent"]);
      return [code, stdout, stderr.includes("executable file not found in $PATH")];
    },
    expected: [1, "", true],
  },
  "ephemeral-terminal": {
    async run(trial) {
      await trial.place({ containers: [idle("main")] });
      await trial.statusOnce(isReady);
      const ephemeralContainers = [shell("look", "tty", { stdin: true, tty: true })];
      await trial.api("PATCH", `pods/${trial.name}/ephemeralcontainers`, { spec: { ephemeralContainers } });
      await trial.statusOnce(({ ephemeralContainerStatuses }) => ephemeralContainerStatuses?.[0].state.terminated);
      return (await trial.kubectl("logs", trial.name, "-c", "look")).trim();
    },
    expected: "/dev/pts/0",
  },

  "pod-level-resources": {
    async run(trial) {
      const env = [resource("MEMORY", "limits.memory"), resource("CPU", "requests.cpu")];
      const shares = cgroupFile("cpu.weight", "cpu/cpu.shares");
      const script = `echo $MEMORY $CPU $(${MEMORY_LIMIT}) $(test $(${shares}) -gt 2 && echo weighted)`;
      const resources = { limits: { cpu: "200m", memory: "64Mi" } };
      const outcome = await trial.outcomeOf({ resources, containers: [shell("main", script, { env })] });
      return [outcome, (await trial.status()).qosClass];
    },
    expected: [`Succeeded ${64 * 2 ** 20} 0 ${64 * 2 ** 20} weighted`, "Guaranteed"],
  },
  "pod-level-limit-is-shared": {
    async run(trial) {
      const hold = (name: string) => shell(name, "exec dd if=/dev/zero of=/dev/null bs=40M count=100000");
      await trial.place({ resources: { limits: { memory: "64Mi" } }, containers: [hold("main"), hold("other")] });
      const ended = ({ containerStatuses = [] }) => containerStatuses.find(({ state }) => state.terminated);
      const { exitCode } = ended(await trial.statusOnce(ended)).state.terminated;
      await trial.api("DELETE", `pods/${trial.name}`);
      return exitCode;
    },
    expected: 137,
  },
  "pod-level-request-does-not-fit": ends("Failed OutOfmemory", {
    resources: { requests: { memory: "900Ti" } },
    containers: [idle("main")],
  }),
};

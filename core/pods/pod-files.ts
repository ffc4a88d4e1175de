import { podIPOf } from "../lifecycle/init-order";
import { OutdatedFiles, type PodContext, type RunningPodContext } from "../model/pod-setup";
import { runningInstance } from "../model/record";
import type { ContainerSummary } from "../model/runtime";
import { traitsOf } from "../model/source-traits";
import type { NodeContext, PodHandle, WorkerDeps } from "./worker-context";

/** PodFiles tracks whether one pod's volumes and network files are up to date, and refreshes them. */
export class PodFiles {
  /** The files were last written for this sandbox attempt. */
  #freshFor: number | undefined;

  constructor(
    private readonly pod: PodHandle,
    private readonly deps: Pick<WorkerDeps, "setup" | "node" | "policy" | "names">,
    private readonly nodeContext: Pick<NodeContext, "serviceHosts">,
  ) {}

  get context(): PodContext {
    const { record, objects } = this.pod;
    const seccompDefault = traitsOf(record).seccompDefault || this.deps.policy.seccompDefault;
    const context = { pod: record.pod, node: this.deps.node, objects, seccompDefault };
    if (record.nameServer === undefined) return context;
    const { address } = this.deps.names;
    const node = address ? { ...context.node, clusterDNS: [address] } : context.node;
    return { ...context, node, ...(address !== record.nameServer && { lostNameServer: record.nameServer }) };
  }

  /** Call chooseNameServer before a container is created. It may wait for podwright's name server to start. */
  async chooseNameServer(): Promise<void> {
    const nameServer = await this.deps.names.addressFor(this.pod.record);
    const { record } = this.pod;
    if (
      nameServer === undefined &&
      record.nameServer === undefined &&
      !record.awaitsNameServer &&
      this.deps.names.isFor(record)
    )
      this.pod.update((record) => ({ ...record, awaitsNameServer: true }));
    if (nameServer === undefined || nameServer === record.nameServer) return;
    this.pod.update((record) => ({ ...record, nameServer }));
    this.invalidate();
  }

  get needRefresh(): boolean {
    const { sandbox, stage } = this.pod.record;
    return stage === "active" && sandbox?.state === "running" && sandbox.attempt !== this.#freshFor;
  }

  invalidate(): void {
    this.#freshFor = undefined;
  }

  /** Refreshes the files before a container starts. On a full disk it starts on the old files rather than stay down. */
  async refreshForLaunch(): Promise<RunningPodContext> {
    try {
      return await this.refresh();
    } catch (error) {
      if (error instanceof OutdatedFiles) return this.#runningContext();
      throw error;
    }
  }

  /**
   * Writes the files without the pod's address, for a container that is created while its sandbox starts. They are
   * refreshed before it runs.
   */
  async draft({ id, pluginNetwork }: ContainerSummary): Promise<RunningPodContext> {
    const sandbox = { id, pluginNetwork: pluginNetwork !== undefined };
    const context = { ...this.context, sandbox, podIP: "", serviceHosts: [] };
    await this.deps.setup.refresh(context);
    return context;
  }

  #runningContext(): RunningPodContext {
    const { record } = this.pod;
    if (record.sandbox?.state !== "running") throw new Error("the pod's sandbox is not running");
    return {
      ...this.context,
      sandbox: { id: record.sandbox.id, pid: record.sandbox.pid, pluginNetwork: record.sandbox.pluginNetwork },
      podIP: podIPOf(record, this.deps.node.ip) ?? "",
      // Only a refresh reads them, and they take longer to list the more Services there are.
      serviceHosts: this.needRefresh ? this.nodeContext.serviceHosts(record) : [],
    };
  }

  async refresh(): Promise<RunningPodContext> {
    if (!this.needRefresh) return this.#runningContext();
    const takesUp = this.#takeUpNameServer();
    const context = { ...this.#runningContext(), ...(takesUp && { withoutNameServerSince: this.#runningSince() }) };
    // This is set before the refresh, so that an `invalidate` during the refresh is not lost.
    this.#freshFor = this.pod.record.sandbox?.attempt;
    try {
      await this.deps.setup.refresh(context);
    } catch (error) {
      this.invalidate();
      throw error;
    }
    if (takesUp) this.pod.update((record) => ({ ...record, awaitsNameServer: undefined }));
    else if (context.lostNameServer && !this.deps.names.address)
      this.pod.update((record) => ({ ...record, nameServer: undefined, awaitsNameServer: true }));
    return context;
  }

  /** Gives the name server to a pod that started before it. It returns whether it has. */
  #takeUpNameServer(): boolean {
    const { record } = this.pod;
    const nameServer = record.awaitsNameServer && this.deps.names.servingAddress;
    if (nameServer && nameServer !== record.nameServer) this.pod.update((record) => ({ ...record, nameServer }));
    return nameServer !== undefined;
  }

  #runningSince(): number | undefined {
    const { record } = this.pod;
    const starts = Object.keys(record.containers).flatMap((name) => runningInstance(record, name)?.startedAt ?? []);
    return starts.length > 0 ? Math.min(...starts) : undefined;
  }
}

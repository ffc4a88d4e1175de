import type { PolicyTable, Wiring } from "../model/network-policy";

/** PolicyFirewall is the kernel's side of NetworkPolicies. Only one of `survey` and `apply` is under way at a time. */
export interface PolicyFirewall {
  /** survey rejects if policies cannot work here. The next `apply` puts back any rules that it finds missing. */
  survey(): Promise<void>;
  /** Once `apply` resolves, new connections follow the table. A table with no isolations leaves nothing in the kernel. */
  apply(table: PolicyTable): Promise<void>;
  /** Returns undefined once the sandbox has ended, whatever its record says. */
  wiringOf(sandbox: { id: string; pid: number }, ip: string): Wiring | undefined;
}

/** PolicyHost is how a node enforces NetworkPolicies. It is not used while the node has none. */
export interface PolicyHost {
  /** Returns why this process cannot enforce them, as far as can be told without trying. */
  whyUnenforced(): string | undefined;
  openFirewall(): Promise<PolicyFirewall>;
}

export const NO_ISOLATION: PolicyTable = { isolations: [], proxiedPorts: [], bridges: [] };

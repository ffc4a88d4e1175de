import { timestamp } from "../../lib/clock";
import type { OrderState } from "../../model/certificates";
import type { CertificateView } from "../../model/route";
import { OVERDUE } from "./holdings";
import { wildcardOf } from "./host-names";
import { type Leaf, lifeLeft } from "./key-pairs";
import { retryTimeOf } from "./order-book";
import type { LoggedFailure } from "./proxy-log";

/** A ServedCertificate is one that the proxy has loaded, from its file or its storage. */
export interface ServedCertificate {
  source: Exclude<CertificateView["source"], "none">;
  leaf: Leaf;
}

export interface HostFacts {
  served: ServedCertificate[];
  /** This says why the host's own wish cannot be met. */
  problem?: string;
  /** This says what the host could do if no certificate covers it. */
  hint?: string;
  /** It is present while the host waits for an authority. It has no state before the first try. */
  order?: { state?: OrderState };
  renewals: LoggedFailure[];
}

export function certificateView(host: string, facts: HostFacts, now: number): CertificateView {
  const withName = (name: string) => facts.served.find(({ leaf }) => leaf.names.includes(name));
  const served = withName(host) ?? withName(wildcardOf(host));
  const problem = facts.order ? orderProblem(facts.order.state) : facts.problem;
  if (!served) return { source: "none", problem: problem ?? facts.hint };
  return {
    source: served.source,
    expiresAt: served.leaf.notAfter,
    problem: problem ?? ageProblem(served, facts.renewals, now),
  };
}

function orderProblem(state: OrderState | undefined): string {
  if (!state?.reason) return "its certificate is on order, and is not there yet";
  const next =
    state.placedAt === undefined ? `The next try is at ${timestamp(retryTimeOf(state))}` : "It is being tried again";
  return `the order failed: ${state.reason}. ${next}`;
}

function ageProblem({ source, leaf }: ServedCertificate, renewals: LoggedFailure[], now: number): string | undefined {
  const isDue = source === "acme" && lifeLeft(leaf, now) < 1 / 2;
  const failure = renewals.findLast(
    ({ at, names }) => at > leaf.notBefore && names.some((name) => leaf.names.includes(name)),
  );
  if (isDue && failure) return `the renewal failed at ${timestamp(failure.at)}: ${failure.reason}`;
  if (now > leaf.notAfter) return "the certificate has expired";
  if (now < leaf.notBefore) return `the certificate is not valid before ${timestamp(leaf.notBefore)}`;
  return isDue && lifeLeft(leaf, now) < OVERDUE ? "the certificate should have been renewed by now" : undefined;
}

import { formatDuration } from "../../core/lib/duration";
import { Failure } from "../../core/lib/errors";
import { DEFAULT_POLICY } from "../../core/model/policy";
import { startField } from "./contenders/start";
import { type Equipment, Lab } from "./lab";
import { type ContenderName, isJoined, isOnCri, isPodwright, type Options } from "./options";
import type { Table } from "./report";
import { Results } from "./results";
import { measureDensity } from "./sections/density";
import { measureDns } from "./sections/dns";
import { measureIdle } from "./sections/idle";
import { measureLatency } from "./sections/latency";
import { measurePolicies } from "./sections/policies";
import { measureRollout, ONE_NODE } from "./sections/rollout";
import { measureRoutes } from "./sections/routes";
import { fakeColumn, measureFakeNode, measureRealNode } from "./sections/scale";
import { measureServices } from "./sections/services";
import { measureSoak, QUARTERS } from "./sections/soak";
import { measureStreams } from "./sections/streams";
import {
  DNS_TARGETS,
  PEER_TARGETS,
  POLICY_TARGETS,
  rolloutTargets,
  routeTargets,
  SERVICE_TARGETS,
  scaleTargets,
  soakTargets,
  type Target,
} from "./targets";

/** 250 for the usual 110. */
const REAL_SCALE = 250 / 110;
const FAKE_SCALE = 10;

export interface Progress {
  tables: Table[];
  /** A step begins. */
  step(what: string): void;
}

/** The contenders that the chosen sections will start. */
export function participants(options: Options): ContenderName[] {
  if (options.sections.every((section) => ["services", "dns", "policies"].includes(section)))
    return options.contenders.filter(isStandalone);
  if (options.sections.every((section) => ["services", "dns", "policies", "rollout", "routes"].includes(section)))
    return options.contenders.filter(canRollOut);
  const alone = options.sections.filter((section) => section === "scale" || section === "soak");
  const subjects = alone.length > 0 ? [subjectOf(options)] : [];
  return alone.length === options.sections.length ? subjects : peersOf(options);
}

/** The released commit is there only to be idle. */
function peersOf({ sections, contenders }: Options): ContenderName[] {
  return contenders.filter((name) => name !== "released" || sections.includes("idle"));
}

export async function runSections(equipment: Equipment, options: Options, { tables, step }: Progress): Promise<void> {
  const { sections, pods } = options;
  const contenders = peersOf(options);
  const newTable = (title: string, targets: Target[], podCount = pods): Results => {
    const results = new Results();
    tables.push({ title, pods: podCount, results, targets });
    return results;
  };

  const together = sections.filter((section) => ["idle", "latency", "streams"].includes(section));
  if (together.length > 0 || sections.includes("density")) {
    const results = newTable("Against the peers", PEER_TARGETS);
    for (const name of contenders) results.columns.add(name);
    if (together.length > 0) {
      step(`starting ${contenders.join(", ")}`);
      await using lab = new Lab(equipment, DEFAULT_POLICY.maxPods);
      const field = await startField(lab, contenders);
      for (const section of together) {
        step(section);
        if (section === "idle") await measureIdle(field, options, results);
        else if (section === "latency") await measureLatency(field, options, results);
        else await measureStreams(lab, field, options, results);
        field.delete("released");
      }
    }
    for (const name of sections.includes("density") ? contenders.filter((name) => name !== "released") : []) {
      step(`density: ${name}`);
      await measureDensity(equipment, name, options, results);
    }
  }

  const standalone = contenders.filter(isStandalone);
  if (sections.includes("services") && standalone.length > 0) {
    const results = newTable("Services", SERVICE_TARGETS);
    for (const name of standalone) {
      step(`services: ${name}`);
      await measureServices(equipment, name, options, results);
    }
  }

  if (sections.includes("dns") && standalone.length > 0) {
    const results = newTable("DNS", DNS_TARGETS);
    for (const name of standalone) {
      step(`dns: ${name}`);
      await measureDns(equipment, name, options, results);
    }
  }

  if (sections.includes("policies") && standalone.length > 0) {
    const results = newTable("Network policies", POLICY_TARGETS);
    for (const name of standalone) {
      step(`policies: ${name}`);
      await measurePolicies(equipment, name, options, results);
    }
  }

  const deployers = contenders.filter(canRollOut);
  if (sections.includes("rollout") && deployers.length > 0) {
    const results = newTable("Rolling updates of three replicas", rolloutTargets(ONE_NODE));
    for (const name of deployers) {
      step(`rollout: ${name}`);
      await measureRollout(equipment, name, options, results);
    }
  }

  if (sections.includes("routes") && deployers.length > 0) {
    const results = newTable("The front door", routeTargets(ONE_NODE));
    for (const name of deployers) {
      step(`routes: ${name}`);
      await measureRoutes(equipment, name, options, results);
    }
  }

  if (sections.includes("scale")) {
    const [many, real] = [pods * FAKE_SCALE, Math.round(pods * REAL_SCALE)];
    const fake = newTable("Scale, on the fake runtime", scaleTargets(fakeColumn(pods), fakeColumn(many)));
    for (const size of [pods, many]) {
      step(`scale: ${size} fake pods`);
      await measureFakeNode(size, options, fake);
    }
    step(`scale: ${real} real pods`);
    const results = newTable("Scale, on the real engine", [], real);
    await measureRealNode(equipment, subjectOf(options), { ...options, pods: real }, results);
  }

  if (sections.includes("soak")) {
    const title = `Soak of ${subjectOf(options)} for ${formatDuration(options.soakMs)}`;
    step("soak");
    await measureSoak(equipment, subjectOf(options), options, newTable(title, soakTargets(QUARTERS[1], QUARTERS[3])));
  }
}

function isStandalone(name: ContenderName): boolean {
  return isPodwright(name) && !isJoined(name) && !isOnCri(name);
}

function canRollOut(name: ContenderName): boolean {
  return isStandalone(name) || name === "kubelet-joined";
}

function subjectOf({ contenders }: Options): ContenderName {
  const subject = contenders.find(isStandalone);
  if (subject) return subject;
  throw new Failure("usage", "scale and soak need podwright-cni or podwright-bridge among the --contenders");
}

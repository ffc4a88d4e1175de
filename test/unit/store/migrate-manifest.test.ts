import { describe, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Catalog } from "../../../core/sources/catalog";
import { describeEdit } from "../../../core/sources/differences";
import { migrateManifest } from "../../../core/store/migrate-manifest";
import { migrateRecord } from "../../../core/store/migrations";
import { read } from "../manifests/support";

const fixture = (name) => readFileSync(join(import.meta.dir, "../../fixtures/formats", name), "utf8");
const editsTo = ({ declarations }, text) =>
  declarations.flatMap((stored) => {
    const written = read(text).declarations.find(({ kind, name }) => kind === stored.kind && name === stored.name);
    return describeEdit(stored, written) || [];
  });

describe.each([1, 2])("what format %d stored of a workload", (format) => {
  const stored = JSON.parse(fixture(`format-${format}.json`));
  const migrated = migrateManifest(stored);
  const catalog = new Catalog({ manifests: () => [migrated], apps: () => [], updateManifests() {} }, () => false);
  const storedOf = (kind) => stored.declarations.flatMap(({ objects }) => objects.filter((one) => one.kind === kind));

  test("stands for the same pods, under the same UIDs", () => {
    expect(storedOf("Pod")).toHaveLength(9);
    const expected = structuredClone(storedOf("Pod"));
    // A Job's limits are in its pods' UIDs, and no longer in their content.
    for (const { metadata, spec } of expected.filter((pod) => pod.metadata.labels?.["job-name"])) {
      delete metadata.annotations["podwright.io/backoff-limit"];
      delete spec.activeDeadlineSeconds;
    }
    expect([...catalog.entries.values()].flatMap(({ pods }) => pods)).toEqual(expected);
  });

  test("stands for the same claims, and no others", () => {
    const byName = (claims) => claims.toSorted((a, b) => a.metadata.name.localeCompare(b.metadata.name));
    expect(byName(catalog.all("PersistentVolumeClaim"))).toEqual(byName(storedOf("PersistentVolumeClaim")));
  });

  test("is unchanged by its own manifest, and changed by an edit", () => {
    const text = fixture("workloads.yaml");
    expect(editsTo(migrated, text)).toEqual([]);
    expect(editsTo(migrated, text.replace("replicas: 0", "replicas: 1"))).toEqual(["from 0 to 1 pod"]);
    const surge = editsTo(migrated, text.replace("maxSurge: 2", "maxSurge: 3"));
    expect(surge).toEqual(format === 1 ? [] : ["spec.strategy.maxSurge changed"]);
  });

  test("is migrated once", () => {
    expect(migrateManifest(JSON.parse(JSON.stringify(migrated)))).toEqual(migrated);
  });
});

test("a record of formats 1 and 2 keeps why it waits, and its failed steps", () => {
  const [waiting, failure] = [{ reason: "OutOfcpu" }, { reason: "ErrImagePull" }];
  expect(migrateRecord({ hold: waiting, sandboxSetback: failure, containers: { main: { setback: failure } } })).toEqual(
    {
      blockedBy: waiting,
      sandboxFailure: failure,
      containers: { main: { stepFailure: failure } },
    },
  );
});

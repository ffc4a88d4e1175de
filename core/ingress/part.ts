import { FRONT_DOOR, type FrontDoorSetup, ROUTE_KINDS } from "../model/route";
import type { DeclaredObjects } from "../sources/catalog";
import type { SystemPart } from "../sources/system-parts";

export function hasRoutes({ entries }: Pick<DeclaredObjects, "entries">): boolean {
  return entries.values().some(({ object }) => ROUTE_KINDS.includes(object.kind));
}

export function frontDoorPart(setup: FrontDoorSetup): SystemPart<DeclaredObjects> {
  return {
    name: FRONT_DOOR,
    serves: ({ kind }) => ROUTE_KINDS.includes(kind),
    objects(declared) {
      if (!hasRoutes(declared) || setup.whyOff()) return [];
      const { frontDoorObjects }: typeof import("./objects") = require("./objects");
      return frontDoorObjects(declared, setup);
    },
  };
}

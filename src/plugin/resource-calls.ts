import {
  blockNamed,
  checkedConfig,
  decodePrivate,
  encodePrivate,
  encodeResult,
  refuse,
  whollyKnown,
} from './exchange.ts';
import type { tfplugin6 as wire } from './generated/messages.cjs';
import type { Call, Provider, Resource } from './provider.ts';
import type { Attributes, Known } from '../model/schema.ts';
import { tidied } from '../model/tidy.ts';
import { pathToWire, SCHEMA_VERSION } from './to-wire.ts';
import { decodeValues, encodeValues, type Encoded } from './values.ts';

export async function upgradeState(
  provider: Provider,
  { typeName, version, rawState }: wire.UpgradeRequest,
  call: Call,
): Promise<wire.IStateResponse> {
  const resource = blockNamed(provider.resources, typeName);
  if (version > SCHEMA_VERSION) {
    refuse(
      'The state is from a newer provider',
      `This ${typeName} was saved with schema version ${version}, and this provider knows version ` +
        `${SCHEMA_VERSION}. Install the newer provider.`,
    );
  }
  const stored = decodeState(resource, rawState);
  if (!stored) return { state: encodeValues(null, resource.attributes) };
  const state = { ...stored, ...resource.upgrade?.(stored) } as Known<Attributes>;
  await resource.load?.(state, call);
  return { state: encodeResult(resource, state, rawState) };
}

export async function readResource(
  provider: Provider,
  { typeName, currentState, privateData }: wire.ReadRequest,
  call: Call,
): Promise<wire.IReadResponse> {
  const resource = blockNamed(provider.resources, typeName);
  const values = decodeState(resource, currentState);
  if (!values) return { newState: currentState, privateData };
  const read = await resource.read({ values, private: decodePrivate(privateData) }, call);
  return {
    newState: encodeResult(resource, read.values, currentState),
    privateData: encodePrivate(read.private, privateData),
  };
}

export async function planChange(
  provider: Provider,
  { typeName, priorState, proposedNewState, config, priorPrivate }: wire.PlanRequest,
  call: Call,
): Promise<wire.IPlanResponse> {
  const resource = blockNamed(provider.resources, typeName);
  const values = decodeState(resource, priorState);
  const prior = values && { values, private: decodePrivate(priorPrivate) };
  if (decodeValues(proposedNewState, resource.attributes) === null) {
    if (prior) await resource.planDeletion?.(prior, call);
    return { plannedState: proposedNewState, plannedPrivate: priorPrivate };
  }

  const replaced = prior ? undefined : decodePrivate(priorPrivate);
  const planned = await resource.plan(
    { config: checkedConfig(resource, config, call), prior, replaced },
    call,
  );
  return {
    plannedState: encodeResult(resource, planned.values, config),
    plannedPrivate: encodePrivate(planned.private, priorPrivate),
    requiresReplace: planned.replaceFor?.map((name) => pathToWire([name])),
  };
}

export async function applyChange(
  provider: Provider,
  { typeName, priorState, plannedState, config, plannedPrivate }: wire.ApplyRequest,
  call: Call,
): Promise<wire.IApplyResponse> {
  const resource = blockNamed(provider.resources, typeName);
  const prior = decodeState(resource, priorState);
  const plannedValues = decodeValues(plannedState, resource.attributes);
  if (plannedValues === null) {
    if (prior) await resource.delete?.(prior, call);
    return { newState: plannedState, privateData: plannedPrivate };
  }

  const planned = { values: plannedValues, private: decodePrivate(plannedPrivate) };
  const known = whollyKnown(checkedConfig(resource, config, call));
  const applied = await resource.apply({ config: known, planned, prior }, call);
  return {
    newState: encodeResult(resource, applied.values, config),
    privateData: encodePrivate(applied.private, plannedPrivate),
  };
}

export function refuseImport({ typeName }: wire.ImportRequest): never {
  refuse(
    'Nothing to import',
    `A ${typeName} exists only while Terraform runs. Declare it and apply instead.`,
  );
}

function decodeState(resource: Resource, state: Encoded | null | undefined): Known<Attributes> | undefined {
  const values = decodeValues(state, resource.attributes);
  return values ? whollyKnown(tidied(values, resource.attributes)) : undefined;
}

import type { MachineSettings } from '../model/bastion-settings.ts';
import type { Owner } from '../model/lease.ts';
import { problemOf } from '../model/problem.ts';
import type { Route } from '../model/route.ts';
import type { Bastion } from '../settings/bastion.ts';
import { settingsFor } from '../settings/leg-blocks.ts';
import { machineSettingsOf } from '../settings/machine-settings.ts';
import type { TunnelKind } from './kinds/kind.ts';
import { currentMachine, type Machine } from '../system/machine.ts';
import type { BastionDraft } from '../settings/bastion-attributes.ts';
import { KINDS } from './kinds/kinds.ts';
import { RecordedPorts } from './recorded-ports.ts';
import { findOwner } from './owner.ts';
import { runsOpenTofu } from './saved-plan/core.ts';
import type { SavedPlan } from './saved-plan/saved-plan.ts';
import { connectToPerson } from './terminal.ts';
import { knownSettings, ownSettings, type TunnelDraft } from './tunnel-values.ts';

/** What one plugin process knows about its run. Terraform starts one for each phase and alias. */
export class ProviderContext {
  /** Undefined until ConfigureProvider. */
  configured:
    | { readonly settings: BastionDraft; readonly machine: MachineSettings; readonly coreVersion: string }
    | undefined;
  readonly #debug: boolean;
  readonly #routes = new Map<string, Promise<Route>>();
  #machine: Machine | undefined;
  #recordedPorts: RecordedPorts | undefined;
  #owner: Promise<Owner> | undefined;
  #isOpenTofu: Promise<boolean> | undefined;
  #savedPlan: Promise<SavedPlan | undefined> | undefined;

  constructor(debug: boolean) {
    this.#debug = debug;
  }

  get machine(): Machine {
    return (this.#machine ??= currentMachine());
  }

  get recordedPorts(): RecordedPorts {
    return (this.#recordedPorts ??= new RecordedPorts(this.machine));
  }

  owner(): Promise<Owner> {
    return (this.#owner ??= findOwner(this.#debug).then((owner) => {
      connectToPerson(owner, this.machine);
      return owner;
    }));
  }

  isOpenTofu(): Promise<boolean> {
    return (this.#isOpenTofu ??= this.owner().then(runsOpenTofu));
  }

  /** Undefined unless the run applies a saved plan. */
  savedPlan(): Promise<SavedPlan | undefined> {
    return (this.#savedPlan ??= this.owner().then(async (owner) => {
      const file = owner.command?.planFile;
      if (file === undefined) return undefined;
      const { loadSavedPlan } = await import('./saved-plan/saved-plan.ts');
      return loadSavedPlan(file, owner);
    }));
  }

  /** Undefined while any of the settings is unknown. */
  bastionOf(kind: TunnelKind, values: TunnelDraft): Bastion | undefined {
    const { lastLeg } = kind;
    const own = ownSettings(kind, values);
    const written = own ?? this.configured?.settings;
    const settings = knownSettings(typeof written === 'object' ? settingsFor(lastLeg, written) : written);
    return settings && { settings, source: own === undefined ? 'provider' : 'bastion', lastLeg };
  }

  /** `access` and `direct`, which hold for a tunnel with its own `bastion` too. */
  machineSettings(bastion?: Bastion | null): ReturnType<typeof machineSettingsOf> {
    return machineSettingsOf(this.configured?.machine ?? bastion?.machine ?? {}, this.machine);
  }

  /** Every route that this plugin can tell: those of the provider block, and those of the tunnels it has seen. */
  async knownRoutes(signal: AbortSignal): Promise<Route[]> {
    const written = this.configured?.settings;
    const ofProvider = [...new Set(Object.values(KINDS).map(({ lastLeg }) => lastLeg))].flatMap((lastLeg) => {
      const settings = written && knownSettings(settingsFor(lastLeg, written));
      return settings ? [this.route({ settings, source: 'provider', lastLeg }, signal)] : [];
    });
    const outcomes = await Promise.allSettled([...ofProvider, ...this.#routes.values()]);
    return outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
  }

  /** Resolved once for all blocks, since it reads ssh_config and may run `Match exec`. */
  async route(bastion: Bastion, signal: AbortSignal): Promise<Route> {
    const { settings, source, lastLeg } = bastion;
    const { direct } = this.machineSettings(bastion);
    const written = JSON.stringify([settings, source, lastLeg, direct]);
    const route =
      this.#routes.get(written) ??
      // Only a launch that opens a tunnel needs this code. What `Match exec` prints goes to the owner.
      Promise.all([import('../settings/resolve-route.ts'), this.owner()]).then(([{ resolveRoute }]) =>
        resolveRoute(settings, source, this.machine, { lastLeg, direct, signal }),
      );
    this.#routes.set(written, route);
    return route.catch((error: unknown) => {
      if (problemOf(error).transient) this.#routes.delete(written);
      throw error;
    });
  }
}

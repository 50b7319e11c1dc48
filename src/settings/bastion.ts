import type { BastionSettings, MachineSettings, SettingsSource } from '../model/bastion-settings.ts';

/** The way to a tunnel's targets as written, and where. */
export interface Bastion {
  /** From `settingsFor`. */
  readonly settings: BastionSettings;
  readonly source: SettingsSource;
  /** The kind of leg that the tunnel's type names. */
  readonly lastLeg: string;
  /** What the provider block said of the machine, in a call that comes before the block itself. */
  readonly machine?: MachineSettings;
  /** Set if the settings are not those of the configuration as it is now. */
  readonly from?: 'the state' | 'the saved plan';
}

// What the profile in use needs of this run, which the sidecar would not have.
import type { Machine } from '../../system/machine.ts';
import { pathsOf } from '../../system/paths.ts';
import { readSharedFile, type SettingName, type Settings, valueOf } from './shared-file.ts';

export interface ProfileNeeds {
  /** Each `credential_process` that may run. */
  readonly commandLines: readonly string[];
  readonly hasRelativePath: boolean;
}

function valuesIn(sections: readonly Settings[], name: SettingName): string[] {
  return sections.flatMap((section) => section.get(name) ?? []).map(valueOf);
}

/** All sections that may be the profile or one of its sources. The dial works out which of them count. */
function sectionsFor(profile: string, all: readonly (readonly [string, Settings])[]): Settings[] {
  const bare = (text: string): string => text.replace(/['"\\]/g, '');
  const [names, found] = [new Set([profile, 'DEFAULT']), new Set<Settings>()];
  for (const name of names) {
    const sections = all
      .filter(([header]) => ` ${bare(header)}`.replace(/\s/g, ' ').endsWith(` ${bare(name)}`))
      .map(([, section]) => section);
    for (const section of sections) found.add(section);
    for (const source of valuesIn(sections, 'source_profile')) names.add(source);
  }
  return [...found];
}

export function readProfileNeeds(profile: string, files: readonly string[], machine: Machine): ProfileNeeds {
  try {
    const sections = sectionsFor(
      profile,
      files.flatMap((file) => [...readSharedFile(file)]),
    );
    const paths = [...valuesIn(sections, 'web_identity_token_file'), ...valuesIn(sections, 'ca_bundle')];
    return {
      commandLines: valuesIn(sections, 'credential_process'),
      hasRelativePath: paths.some((path) => !pathsOf(machine).isAbsolute(path)),
    };
  } catch {
    // The dial reports a fault if it comes to matter. Until then, anything may be needed.
    return { commandLines: [''], hasRelativePath: true };
  }
}

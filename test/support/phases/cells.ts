import { beforeAll, describe, expect, test } from '@jest/globals';
import { ALL_CORES, type Core, DEFAULT_CORE } from '../../../scripts/tools/cores.ts';
import { configMaps, type Dependent, roles } from './dependents.ts';
import { Story } from './story.ts';
import { type Form, FORMS, formsOf, limitOf, type Row, WHOLE_TABLE } from './table.ts';

export interface Column {
  core: Core;
  form: Form;
  /** Defines the test of one cell. The cells of a column go on, in order, with one story. */
  cell(row: Row, play: (story: Story) => Promise<void>): void;
  /** A step that prepares the story and is no cell. */
  given(prepare: (story: Story) => Promise<unknown>): void;
}

export interface ColumnOptions {
  forms?: readonly Form[];
  /** The forms that keep the kubernetes provider in CI, on the default core. The rest use the lighter dependent. */
  kubernetesInCi?: readonly Form[];
  /** The cores that `npm test` runs. Default: the newest Terraform. */
  coresInCi?: readonly Core[];
  /** The forms that `npm test` runs. Default: `forms`. */
  formsInCi?: readonly Form[];
}

/** Defines the same cells for each core and form. */
export function describeColumns(
  { forms = FORMS, kubernetesInCi = [], coresInCi = [DEFAULT_CORE], formsInCi = forms }: ColumnOptions,
  define: (column: Column) => void,
): void {
  const servers = new Map<() => Promise<Dependent>, Dependent>();
  const [cores, chosenForms] = WHOLE_TABLE ? [ALL_CORES, forms] : [coresInCi, formsInCi];

  describe.each([...cores])('%s', (core) => {
    describe.each(formsOf(core).filter((form) => chosenForms.includes(form)))('%s', (form) => {
      const isLight = !WHOLE_TABLE && !(core === DEFAULT_CORE && kubernetesInCi.includes(form));
      const start = isLight ? roles : configMaps;
      let story: Story;
      beforeAll(async () => {
        const dependent = servers.get(start) ?? (await start());
        servers.set(start, dependent);
        story = await Story.begin(core, form, dependent);
        // A quarter of a light run's time goes into TLS between Terraform and its plugins.
        if (isLight) story.workspace.env.TF_DISABLE_PLUGIN_TLS = '1';
      });

      const cell: Column['cell'] = (row, play) =>
        test(row, async () => {
          // No cell may pass on a sidecar that the one before it left.
          await story.workspace.forget();
          const limit = limitOf(row, form, core);
          if (limit === undefined) return play(story);
          const outcome = await play(story).then(() => 'It worked.', String);
          expect(outcome.replace(/\s+/g, ' ')).toMatch(limit.failure);
        });
      define({ core, form, cell, given: (prepare) => beforeAll(async () => void (await prepare(story))) });
    });
  });
}

// Another seed, or more stories: JUMPHOST_TEST_SEED=7 JUMPHOST_TEST_STORIES=50 npm test -- test/e2e/phases/impostor
import { join } from 'node:path';
import { Random } from '../../../scripts/soak/random.ts';
import { jumphost } from '../../support/command-line.ts';
import { startContestedBastion } from '../../support/impostor.ts';
import { createWorkspace, providerBlock, startHttpTarget } from '../../support/index.ts';
import { tunnelBlock, tunnelReference } from '../../support/phases/story.ts';
import { CORES, formsOf } from '../../support/phases/table.ts';

const SEED = process.env.JUMPHOST_TEST_SEED ?? '1';
const STORIES = Number(process.env.JUMPHOST_TEST_STORIES ?? 3);
const STEPS = 5;
const PASSWORD = 'for the real one only';

const APPLY = ['apply', '-auto-approve'];
const COMMANDS = {
  apply: APPLY,
  plan: ['plan'],
  'no refresh': [...APPLY, '-refresh=false'],
  'refresh only': [...APPLY, '-refresh-only'],
  'replace the tunnel': [...APPLY, '-replace=jumphost_ssh.this'],
  'rename the tunnel': APPLY,
  'add a password': APPLY,
  'plan a destroy': ['plan', '-destroy'],
  'save and apply a plan': ['apply', 'saved.tfplan'],
  'exec --state': ['exec', '--state', 'terraform.tfstate', '--', 'true'],
};

function draw(number: number) {
  const random = new Random(`${SEED}/${number}`);
  const core = random.pick(CORES);
  const form = number % 3 < 2 ? 'resource' : random.pick(formsOf(core).filter((one) => one !== 'resource'));
  const names = Object.keys(COMMANDS).filter((name) => form === 'resource' || name !== 'replace the tunnel');
  const steps = Array.from({ length: STEPS }, (_, index) => ({
    command: random.pick(names),
    isFresh: random.oneIn(2),
    // Each story meets the impostor at least once.
    server: index === STEPS - 1 || random.oneIn(2) ? ('impostor' as const) : ('real' as const),
  }));
  return {
    number,
    core,
    form,
    isOwn: random.oneIn(3),
    inAutomation: form === 'resource' && !random.oneIn(3),
    steps,
  };
}

test.each(Array.from({ length: STORIES }, (_, number) => draw(number)))(
  'an impostor gets no login and no password once a key was seen: story $number, $form on $core',
  async ({ core, form, isOwn, inAutomation, steps }) => {
    const { settings, impostor, answerWith } = await startContestedBastion({
      password: PASSWORD,
      config: ['LogLevel DEBUG1'],
    });
    const web = await startHttpTarget();
    const workspace = await createWorkspace('', {
      core,
      providers: ['http', 'null'],
      env: { TF_DISABLE_PLUGIN_TLS: '1' },
    });
    if (inAutomation) workspace.env.TF_IN_AUTOMATION = '1';
    // Only a resource keeps a key in the state. For the other forms, a machine that has forgotten it is a CI runner.
    const becomeFresh = async () => {
      await workspace.forget();
      if (form !== 'resource') workspace.env.TF_IN_AUTOMATION = '1';
    };

    const written = { name: 'first', password: undefined as string | undefined };
    const write = () => {
      const bastion = { ...settings, password: written.password };
      const own = isOwn ? { bastion, store_secrets: true } : {};
      return workspace.write(`${providerBlock(isOwn ? {} : bastion)}
        ${tunnelBlock(form, { url: web.url, name: written.name, ...own })}
        resource "null_resource" "request" {
          triggers = { at = timestamp() }
          provisioner "local-exec" { command = "curl -fsS \${${tunnelReference(form)}.local_url}" }
        }
        ${form === 'ephemeral' ? '' : `data "http" "web" { url = ${tunnelReference(form)}.local_url }`}`);
    };
    await write();
    await workspace.apply();

    for (const [index, { command, isFresh, server }] of steps.entries()) {
      if (command === 'rename the tunnel') written.name = `name ${index}`;
      if (command === 'add a password') written.password = PASSWORD;
      await write();
      if (command === 'save and apply a plan') {
        await answerWith('real');
        await workspace.run(['plan', `-out=${join(workspace.root, 'saved.tfplan')}`]);
      }
      if (isFresh) await becomeFresh();
      await answerWith(server);
      const args = COMMANDS[command];
      const { code, text } = await (args[0] === 'exec' ? jumphost(workspace, args) : workspace.run(args));

      const story = `${JSON.stringify(steps.slice(0, index + 1))}\n${text}`;
      expect({ story, log: impostor.log() }).toEqual({
        story,
        log: expect.not.stringContaining('userauth-request'),
      });
      // Refusing every host would be safe too.
      if (form === 'resource' && server === 'real') expect({ story, code }).toEqual({ story, code: 0 });
    }
  },
);

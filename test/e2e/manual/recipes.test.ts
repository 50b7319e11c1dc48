import { copyFileSync, existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { awsCli } from '../../../scripts/tools/aws.ts';
import {
  createWorkspace,
  pinnedProgram,
  requiredProviders,
  scratchFolder,
  startPostgresql,
  startSshd,
} from '../../support/index.ts';
import { readerOf } from '../../support/manual.ts';
import { startRds } from '../../support/rds.ts';

const SHARED_RUNNERS = 'Atlantis and other shared runners';
const STATE_BACKEND = 'A state backend behind the bastion';

let database, sshd;
beforeAll(async () => {
  database = await startPostgresql();
  sshd = await startSshd({ hosts: database.hosts });
});

const role = (name) => `resource "postgresql_role" "${name}" { name = "${name}" }\n`;
const roles = (prefix) =>
  database.query(`select rolname from pg_roles where rolname like '${prefix}%' order by 1`);

async function setUp(server = database) {
  const workspace = await createWorkspace({}, { providers: ['postgresql'] });
  const reader = await readerOf(workspace, sshd, server);
  const run = (script, options?) => {
    const child = reader.shell(script, options);
    child.process.stdin.end('yes\n');
    return child.succeeded();
  };
  return { workspace, reader, run };
}

/** Each job's role comes after a step that waits, with the job's tunnel open, until the test lets it pass. */
function meetingPlace() {
  const folder = scratchFolder();
  return {
    job: (name) => `
      resource "terraform_data" "wait" {
        provisioner "local-exec" {
          command = "echo \${jumphost_ssh.db.local_port} > ${folder}/${name}; until [ -e ${folder}/go-${name} ]; do sleep 0.1; done"
        }
      }
      resource "postgresql_role" "this" {
        name       = "${name}"
        depends_on = [terraform_data.wait]
      }`,
    folder,
    arrivals: () => readdirSync(folder).length,
    release: (name) => writeFileSync(join(folder, `go-${name}`), ''),
  };
}

describe('postgresql.md', () => {
  test('verify-full works through the removal of a role and a saved destroy', async () => {
    const { workspace, reader, run } = await setUp();
    const [[recipe], [apply]] = [reader.blocks('postgresql.md', 'hcl'), reader.blocks('postgresql.md', 'sh')];
    await workspace.write(recipe + role('full_a') + role('full_b'));
    await run(apply);
    expect(await roles('full')).toEqual(['full_a', 'full_b']);

    await workspace.write(recipe + role('full_a'));
    await run(apply);
    expect(await roles('full')).toEqual(['full_a']);

    await run(apply.replace('apply', 'plan -destroy -out=saved'));
    await run(apply.replace('apply', 'apply saved'));
    expect(await roles('full')).toEqual([]);
    await workspace.nothingLeft();
  });

  test("RDS accepts the provider's and the AWS CLI's tokens, and not one for the tunnel's address", async () => {
    const rds = await startRds(database);
    const { workspace, reader, run } = await setUp(rds);
    Object.assign(workspace.env, rds.env, {
      PATH: `${workspace.env.PATH}:${dirname((await awsCli()).file)}`,
    });
    const [proxy, withTokens] = reader.blocks('postgresql.md', 'hcl');
    const [apply, psql] = reader.blocks('postgresql.md', 'sh');
    await workspace.write(proxy.replace(/^provider "postgresql".*/ms, withTokens) + role('iam'));
    await run(apply);
    const session = reader.shell(psql);
    session.process.stdin.end("select 'found ' || rolname from pg_roles where rolname = 'iam';\n");
    expect((await session.succeeded()).stdout).toContain('found iam');
    expect(rds.logins.filter(({ accepted }) => !accepted)).toEqual([]);

    const misled = `jumphost exec bastion.example.com ${rds.hostname}:${rds.port} -- sh -c '
      PGPASSWORD=$(aws rds generate-db-auth-token --region eu-west-1 --hostname {host} --port {port} --username postgres) \\
      psql "host={host} port={port} user=postgres sslmode=require" -c "select 1"'`;
    expect((await reader.shell(misled).finished).stderr).toContain('PAM authentication failed');
  });
});

test('a state backend: init, plan and apply keep the state in a database behind the bastion', async () => {
  const { workspace, reader, run } = await setUp();
  const [sameDatabase] = reader.blocks('ci.md', 'hcl', SHARED_RUNNERS);
  await workspace.write(
    reader.blocks('command-line.md', 'hcl', STATE_BACKEND)[0] + sameDatabase + role('backend'),
  );
  expect((await workspace.fail(['init'])).text).toContain('connection refused');

  await run(reader.blocks('command-line.md', 'sh', STATE_BACKEND)[0]);

  expect(await roles('backend')).toEqual(['backend']);
  expect((await database.query('select data from terraform_remote_state.states')).join('')).toContain(
    'postgresql_role',
  );
  expect(existsSync(join(workspace.root, 'terraform.tfstate'))).toBe(false);
  await workspace.nothingLeft();
});

test('Terragrunt: three units are open at once, and end one by one', async () => {
  const { workspace, reader } = await setUp();
  const [units, place] = [['unit_a', 'unit_b', 'unit_c'], meetingPlace()];
  const [root, include] = reader.blocks('ci.md', 'hcl', 'Terragrunt');
  rmSync(join(workspace.root, 'versions.tf'));
  await workspace.write({ 'root.hcl': root });
  for (const unit of units) {
    await workspace.write({ [`${unit}/terragrunt.hcl`]: include, [`${unit}/main.tf`]: place.job(unit) });
  }
  const PATH = `${workspace.env.PATH}:${dirname(await pinnedProgram('terragrunt'))}`;
  const terragrunt = reader.shell(reader.blocks('ci.md', 'sh', 'Terragrunt')[0], {
    env: { PATH, TG_TF_PATH: workspace.program },
  });

  await terragrunt.until('all units had their tunnel', () => place.arrivals() === 3, 150_000);
  for (const unit of units) {
    place.release(unit);
    await terragrunt.until(`${unit} made its role`, async () => (await roles(unit)).length > 0);
  }
  expect((await terragrunt.succeeded()).text).not.toContain('Warning: The');
  await workspace.nothingLeft();
});

test('a shared runner: two jobs apply side by side, and a third cannot use their port', async () => {
  const { workspace, reader } = await setUp();
  const place = meetingPlace();
  const [variables, commands] = reader.blocks('ci.md', 'sh', SHARED_RUNNERS);
  const key = join(scratchFolder(), 'bastion-key');
  copyFileSync(sshd.key.file, key);
  for (const name of ['id_ed25519', 'known_hosts']) rmSync(join(workspace.home, '.ssh', name));
  const start = async (name) => {
    const main =
      requiredProviders(['postgresql']) + reader.blocks('ci.md', 'hcl', SHARED_RUNNERS)[0] + place.job(name);
    await workspace.write({ [`${name}/main.tf`]: main });
    return reader.shell(variables.replace('/run/secrets/bastion-key', key) + commands, {
      cwd: join(workspace.root, name),
    });
  };
  const [first, second] = [await start('job_a'), await start('job_b')];
  await first.until('both jobs had their tunnel', () => place.arrivals() === 2, 150_000);

  const stranger = reader.shell(
    `psql -h 127.0.0.1 -p "$(cat ${place.folder}/job_a)" -U postgres -c 'select 1'`,
  );
  expect(await stranger.finished).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/reset|closed the connection/),
  });
  place.release('job_a');
  await first.succeeded();
  place.release('job_b');
  await second.succeeded();

  expect(await roles('job')).toEqual(['job_a', 'job_b']);
  await workspace.nothingLeft();
});

// Runs the recipes of tunnels.md, and the example private-eks, with real servers and clients.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { condaPackage } from '../../scripts/tools/conda.ts';
import {
  acceptsConnections,
  Child,
  createWorkspace,
  freePort,
  hcl,
  output,
  providerBlock,
  ROOT,
  scratchFolder,
  startKubernetes,
  startSshd,
  waitFor,
} from '../support/index.ts';
import { writeFiles } from '../support/machine.ts';
import { codeBlocks, readerOf } from '../support/manual.ts';
import { inPrivateSystem } from '../support/private-system.ts';

const NAMES = ['wiki', 'mongo-1', 'mongo-2', 'redis-1', 'redis-2', 'redis-3'].map(
  (name) => `${name}.internal`,
);
const binOf = async (name, version) => join(await condaPackage(name, version), 'bin');
let sshd;

beforeAll(async () => {
  sshd = await startSshd({ hosts: Object.fromEntries(NAMES.map((name) => [name, '127.0.0.1'])) });
});

/** Starts a server that resolves the bastion's names, in a folder of its own. */
async function startServer(commandFor, files?) {
  const [folder, port] = [scratchFolder(), await freePort()];
  writeFiles(folder, { hosts: `127.0.0.1 localhost ${NAMES.join(' ')}\n`, ...files?.(port) });
  const command = inPrivateSystem(
    { replace: { '/etc/hosts': join(folder, 'hosts') }, create: [] },
    await commandFor(port),
  );
  await new Child(command, { cwd: folder }).until('it listened', () => acceptsConnections(port), 120_000);
  return port;
}

test('a virtual host answers to host_header, and not without it', async () => {
  const nginx = join(await binOf('nginx', '1.31.1'), 'nginx');
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path .;`,
  );
  const port = await startServer(
    () => [nginx, '-p', '.', '-e', 'stderr', '-c', 'nginx.conf'],
    (own) => ({
      'nginx.conf': `daemon off; master_process off; user root root; pid pid; events {}
        http { access_log off; ${temporary.join(' ')}
          server { listen 127.0.0.1:${own} default_server; return 404; }
          server { listen 127.0.0.1:${own}; server_name wiki.internal; return 200 $http_host$uri; } }`,
    }),
  );
  const workspace = await createWorkspace(
    `${providerBlock(sshd.settings)}
    ${codeBlocks('tunnels.md', 'hcl').join('').replace('8080', String(port))}
    data "http" "bare" { url = data.jumphost_ssh.wiki.local_url }
    output "answers" { value = [data.http.health.response_body, data.http.bare.status_code] }`,
    { providers: ['http'] },
  );

  await workspace.apply();

  expect(workspace.outputs().answers).toEqual([`wiki.internal:${port}/health`, 404]);
});

test('clients reach the members of a replica set and of a Redis cluster', async () => {
  const [mongod, python, redis] = [
    join(await binOf('mongodb', '8.3.7'), 'mongod'),
    await binOf('pymongo', '4.18.2'),
    await binOf('redis-server', '8.8.0'),
  ];
  const startMongo = () =>
    startServer((port) => [
      mongod,
      '--replSet',
      'rs0',
      '--dbpath',
      '.',
      '--nounixsocket',
      '--port',
      `${port}`,
    ]);
  const mongo = [await startMongo(), await startMongo()];
  const members = mongo.map((port, id) => ({
    _id: id,
    host: `mongo-${id + 1}.internal:${port}`,
    priority: 1 - id,
  }));
  await output([
    join(python, 'python3'),
    '-c',
    `import pymongo; pymongo.MongoClient('127.0.0.1', ${mongo[0]}, directConnection=True).admin.command('replSetInitiate', ${JSON.stringify({ _id: 'rs0', members })})`,
  ]);

  const nodes = [];
  for (const name of NAMES.filter((one) => one.startsWith('redis'))) {
    const cluster = `--cluster-enabled yes --cluster-port ${await freePort()} --cluster-announce-hostname ${name}`;
    const options = `--bind 127.0.0.1 ${cluster} --cluster-preferred-endpoint-type hostname --port`.split(
      ' ',
    );
    nodes.push(await startServer((port) => [join(redis, 'redis-server'), ...options, `${port}`]));
  }
  const cli = (...args) => output([join(redis, 'redis-cli'), ...args]);
  await cli('--cluster', 'create', ...nodes.map((port) => `127.0.0.1:${port}`), '--cluster-yes');
  // The key belongs to the third node, so the recipe's first one has to redirect.
  await waitFor(
    'the cluster',
    async () => (await cli('-p', `${nodes[2]}`, 'set', 'greeting', 'hello')) === 'OK\n',
  );
  await waitFor('its names', async () =>
    (await cli('-p', `${nodes[0]}`, 'get', 'greeting')).includes('redis-3.internal'),
  );

  const workspace = await createWorkspace({}, { providers: [] });
  const noDatabase = { hostname: 'db.internal', port: 5432, password: '', caFile: sshd.hostKey.file };
  const reader = await readerOf(workspace, sshd, noDatabase);
  const clients = [
    python,
    redis,
    await binOf('mongo-tools', '100.13.0'),
    await binOf('proxychains-ng', '4.17'),
  ];
  writeFiles(workspace.root, {
    'migrate.py':
      "import pymongo, sys\npymongo.MongoClient(sys.argv[1]).app.users.insert_one({'_id': 'ada'})\n",
  });
  const [oneMember, allMembers] = reader
    .blocks('tunnels.md', 'sh')
    .map((code) => code.replace('27017', mongo[0]).replace('27018', mongo[1]).replace('6379', nodes[0]));
  const run = async (script) =>
    (await reader.shell(script, { env: { PATH: [...clients, workspace.env.PATH].join(':') } }).succeeded())
      .stdout;

  // The script starts at the secondary, and has to find the primary for its write.
  expect(await run(allMembers)).toBe('hello\n');
  expect(await run(oneMember)).toBe('{"_id":"ada"}\n');
});

test('the example private-eks applies and destroys with no program on PATH', async () => {
  const cluster = await startKubernetes();
  const bastion = await startSshd({ hosts: { [cluster.hostname]: '127.0.0.1' } });
  const example = join(ROOT, 'examples/private-eks');
  const variables = {
    name: 'private',
    subnet_ids: [],
    bastion_security_group_id: 'sg-1',
    node_role_arn: 'arn:node',
  };
  const workspace = await createWorkspace(
    {
      'versions.tf': '',
      'main.tf': readFileSync(join(example, 'main.tf'), 'utf8').replace(/^ +aws +=.*\n/m, ''),
      'variables.tf': readFileSync(join(example, 'variables.tf'), 'utf8'),
      'override.tf': providerBlock(bastion.settings),
      'terraform.tfvars.json': JSON.stringify({ ...variables, bastion_hostname: 'unused' }),
      'eks/main.tf': `
        variable "name" {}
        variable "subnet_ids" {}
        variable "bastion_security_group_id" {}
        output "cluster_name" { value = var.name }
        output "cluster_endpoint" { value = "${cluster.endpoint}" }
        output "cluster_certificate_authority_data" { value = base64encode(${hcl(cluster.ca)}) }
        output "token" {
          value     = "${cluster.token}"
          ephemeral = true
        }`,
    },
    { providers: ['kubernetes', 'helm'], env: { PATH: scratchFolder() } },
  );
  cpSync(join(example, 'chart'), join(workspace.root, 'chart'), { recursive: true });

  await workspace.applySavedPlan();
  expect((await cluster.configMap('cluster-info')).data).toEqual({ name: 'private' });

  await workspace.destroy();
  expect(await cluster.configMap('cluster-info')).toBeUndefined();
});

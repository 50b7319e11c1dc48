// Runs test/unit/, which needs neither the executable nor a downloaded program.
import { generateMessages } from './build/messages.ts';
import { applyPatches } from './build/patches.ts';
import { conclude, runJest } from './tools/jest.ts';

applyPatches();
await generateMessages();
conclude(runJest(['--testMatch=**/test/unit/**/*.test.ts', '--maxWorkers=2', ...process.argv.slice(2)]));

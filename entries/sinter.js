#!/usr/bin/env node
import '@sinter/cli/bin';

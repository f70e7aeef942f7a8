//! The verifiers against the real thing. Every model here is scripted.

#![cfg(unix)]

mod combining;
mod command;
mod data;
mod existing;
mod files;
mod fixes;
mod judgement;
mod migration;
mod node;
mod others;
mod protection;
mod seeing;
mod shortcuts;
mod support;
mod typos;
mod unconfined;
mod web;

//! The verifiers against the real thing. Every model here is scripted.

#![cfg(unix)]

mod combining;
mod command;
mod data;
mod files;
mod fixes;
mod judgement;
mod migration;
mod node;
mod seeing;
mod shortcuts;
mod slips;
mod support;
mod web;

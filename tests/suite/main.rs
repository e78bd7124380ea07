//! The one test binary: real processes, real git repositories, and the real `cq`.

mod channels;
mod host;
mod process;
mod process_sandbox;

mod accounts;
mod attempt;
mod corpus;
mod crashes;
mod doctor;
mod git;
mod git_odd;
mod git_slots;
mod github;
mod harm;
mod import;
mod land;
mod lanes;
mod layers;
mod limits;
mod manual;
mod pull_requests;
mod pull_requests_follow_up;
mod queue;
mod real;
mod recordings;
mod retry;
mod review;
mod trial;
mod usage;
mod verdicts;
mod web;
mod world;

//! Rewrites the answers of `/state` and `/state-summary` as they pass. One can have hundreds of megabytes.

use super::GateAddress;
use crate::wire::message::Message;
use crate::wire::schema::master_info;
use crate::wire::value::Value;
use crate::wire::{Encoding, json};

/// A member that is longer is none of those that name the leader.
const LONGEST_MEMBER: usize = 4096;

/// Holds back one member of the outermost object at a time, while it is short enough to matter.
pub(crate) struct StateRewriter {
    gate: GateAddress,
    depth: usize,
    lexeme: Lexeme,
    held: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Lexeme {
    Structure,
    String,
    Escape,
}

impl StateRewriter {
    pub(crate) fn new(gate: GateAddress) -> Self {
        Self { gate, depth: 0, lexeme: Lexeme::Structure, held: None }
    }

    /// What is to go out for the next piece of the answer. A JSONP call around the object passes as it is.
    pub(crate) fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(piece.len());
        for &byte in piece {
            if !self.is_between_members(byte) {
                self.held.as_mut().unwrap_or(&mut out).push(byte);
                if let Some(long) = self.held.take_if(|held| held.len() > LONGEST_MEMBER) {
                    out.extend(long);
                }
                continue;
            }
            if let Some(member) = self.held.take() {
                out.extend(self.rewritten(&member).unwrap_or(member));
            }
            out.push(byte);
            self.held = (self.depth > 0).then(Vec::new);
        }
        out
    }

    /// Follows the text by one byte. True for the outermost object's braces and commas.
    fn is_between_members(&mut self, byte: u8) -> bool {
        match (self.lexeme, byte) {
            (Lexeme::Escape, _) | (Lexeme::Structure, b'"') => self.lexeme = Lexeme::String,
            (Lexeme::String, b'\\') => self.lexeme = Lexeme::Escape,
            (Lexeme::String, b'"') => self.lexeme = Lexeme::Structure,
            (Lexeme::Structure, b'{' | b'[') => {
                self.depth += 1;
                return self.depth == 1;
            }
            (Lexeme::Structure, b'}' | b']') => {
                self.depth = self.depth.saturating_sub(1);
                return self.depth == 0;
            }
            (Lexeme::Structure, b',') => return self.depth == 1,
            (Lexeme::String | Lexeme::Structure, _) => {}
        }
        false
    }

    fn rewritten(&self, member: &[u8]) -> Option<Vec<u8>> {
        let (key, value) = member.split_at(member.iter().position(|byte| *byte == b':')? + 1);
        let pid = self.gate.pid();
        let mut rewritten = key.to_vec();
        match key.trim_ascii() {
            b"\"leader\":" | b"\"pid\":" => json::write_string(pid.as_bytes(), &mut rewritten),
            b"\"hostname\":" => json::write_string(self.gate.hostname.as_bytes(), &mut rewritten),
            b"\"leader_info\":" => rewritten.extend(Message::parse(Encoding::Json, value).ok()?.with([
                (master_info::PID, Value::text(&pid)),
                (master_info::PORT, Value::Integer(self.gate.socket.port().into())),
                (master_info::HOSTNAME, Value::text(&self.gate.hostname)),
            ])),
            _ => return None,
        }
        Some(rewritten)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_leader_is_renamed_wherever_the_pieces_end() {
        let state = |pid: &str, hostname: &str, port: u16| {
            let agents = vec![r#"{"pid":"slave(1)@10.0.0.9:5051","hostname":"a\",\\"}"#; 200].join(",");
            let info = format!(r#"{{"id":"m","pid":"{pid}","port":{port},"hostname":"{hostname}"}}"#);
            format!(
                r#"f({{"pid":"{pid}","slaves":[{agents}],"hostname":"{hostname}","leader_info":{info},"leader":"{pid}"}});"#
            )
        };
        let gate = GateAddress { hostname: "gate".into(), socket: "10.0.0.2:5055".parse().unwrap() };
        for size in [1, 7, 5000, 1 << 20] {
            let mut rewriter = StateRewriter::new(gate.clone());
            let original = state("master@10.0.0.1:5050", "m1", 5050);
            let out = Vec::from_iter(original.as_bytes().chunks(size).flat_map(|piece| rewriter.push(piece)));
            assert_eq!(String::from_utf8(out).unwrap(), state("master@10.0.0.2:5055", "gate", 5055));
        }
    }
}

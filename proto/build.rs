//! Compiles `proto/` into prost types, and into the field tables that `wire` reads messages with.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use heck::ToSnakeCase;

const FILES: [&str; 4] = ["driver.proto", "mesos.proto", "scheduler.proto", "operator.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(FILES, ["proto"])?;

    let mut tables = String::new();
    for file in &descriptors.file {
        for enumeration in &file.enum_type {
            writeln!(tables, "enumeration!(pb::{});", enumeration.name())?;
        }
        for message in &file.message_type {
            let module = message.name().to_snake_case();
            for enumeration in &message.enum_type {
                writeln!(tables, "enumeration!(pb::{module}::{});", enumeration.name())?;
            }
            writeln!(tables, "pub(crate) mod {module} {{ use super::Field;")?;
            for field in &message.field {
                let name = field.name();
                let number = field.number();
                let constant = name.to_uppercase();
                writeln!(
                    tables,
                    "pub(crate) const {constant}: Field = Field {{ name: {name:?}, number: {number} }};"
                )?;
            }
            writeln!(tables, "}}")?;
        }
    }
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("fields.rs"), tables)?;

    prost_build::Config::new().compile_fds(descriptors)?;
    Ok(())
}

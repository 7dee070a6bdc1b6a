//! `medal export`.

use std::path::PathBuf;

use medal_publish::{OneLake, SemanticModel};
use miette::{IntoDiagnostic, WrapErr, miette};

use crate::output::{note, print, write_file};
use crate::{Global, project};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a Power BI semantic model, in TMDL, that reads gold by Direct Lake
    #[command(after_help = "Example:\n  medal export powerbi --env prod --out Sales.SemanticModel")]
    Powerbi {
        /// The folder to write
        #[arg(long, value_name = "DIR", default_value = "medal.SemanticModel")]
        out: PathBuf,
        /// The lakehouse, as https://onelake.dfs.fabric.microsoft.com/WORKSPACE/LAKEHOUSE [default: the lake]
        #[arg(long, value_name = "URL")]
        onelake: Option<String>,
        /// Replace the model that is in the folder, with all that was added to it
        #[arg(long)]
        overwrite: bool,
    },
    /// Print a compact description of the star, as Markdown
    #[command(after_help = "Example:\n  medal export agents > STAR.md")]
    Agents,
}

impl Command {
    pub fn run(self, global: &Global) -> miette::Result<()> {
        let project = project::validate(global)?;
        let Self::Powerbi { out, onelake, overwrite } = self else {
            return print(medal_publish::star_for_agents(&project.plan));
        };
        let lakehouse = match onelake {
            Some(url) => Some(OneLake::at(&url).ok_or_else(|| {
                let help = "write https://onelake.dfs.fabric.microsoft.com/WORKSPACE/LAKEHOUSE";
                miette!(help = help, "--onelake is not the URL of a lakehouse")
            })?),
            None => OneLake::at(&project::open(global)?.site()?.lake),
        };
        let (model, definition) = (SemanticModel::of(&project.plan, lakehouse), out.join("definition"));
        if definition.exists() {
            if !overwrite {
                return Err(miette!(help = "pass --overwrite, or another --out", "{} holds a model", out.display()));
            }
            let removed = std::fs::remove_dir_all(&definition).into_diagnostic();
            removed.wrap_err_with(|| format!("cannot replace {}", definition.display()))?;
        }
        model.files.iter().try_for_each(|(path, text)| write_file(&out.join(path), text))?;
        model.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
        print(format_args!("wrote {}\n", out.display()))
    }
}

# Pkg takes minutes to load without its precompiled image.
if requires(Base.JLOptions().use_pkgimages != 0 && Sys.which("git") !== nothing, "Pkg or git cannot be used")
    mktempdir() do folder
        repository, depot = joinpath(folder, "repository"), joinpath(folder, "depot")
        cp(PACKAGE, mkpath(joinpath(repository, "bindings", "julia")); force=true)
        git = `git -C $repository -c user.name=test -c user.email=test@example.invalid`
        run(`$git init --quiet`)
        run(`$git add .`)
        run(`$git commit --quiet --no-gpg-sign --message=test`)

        # With an empty registry in place, Pkg downloads none.
        write(joinpath(mkpath(joinpath(depot, "registries", "Empty")), "Registry.toml"),
              "name = \"Empty\"\nuuid = \"00000000-0000-4000-8000-000000000000\"\n[packages]\n")
        script = """
            import Pkg
            Pkg.offline(true)
            Pkg.activate(; temp=true)
            Pkg.add(url=ARGS[1], subdir="bindings/julia")
            import Sorus
            println(startswith(pathof(Sorus), ARGS[2]), " ", Sorus.version())"""
        # The library is found on the loader's path here, and through SORUS_LIBRARY everywhere else.
        folders = [BUILD; split(get(ENV, "LD_LIBRARY_PATH", ""), ':'; keepempty=false)]
        environment = ["LD_LIBRARY_PATH" => join(folders, ':'), "SORUS_LIBRARY" => nothing,
                       "JULIA_DEPOT_PATH" => "$depot:", # and the one with the standard libraries
                       "JULIA_LOAD_PATH" => "@:@stdlib", "JULIA_PKG_SERVER" => ""]
        (; ok, output) = run_julia(`-e $script file://$repository $depot`; environment)
        @test ok
        @test endswith(output, "true $(Sorus.version())\n")
    end
end

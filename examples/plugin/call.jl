# Calls bag.sum. SORUS_PLUGIN_PATH must name the plugin's folder, unless it is installed.
import Sorus

table = [1.0 10.0 100.0; 2.0 20.0 200.0]  # Julia's columns are the operation's rows
println(Sorus.call("bag.sum", table, [1 2; 3 2]).sums)
